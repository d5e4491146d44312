# shellcheck shell=bash
# A cache of directories, each named by a hash of what it was made from.

# key [PATH...] -- [WORD...] hashes the files under the paths (names, links, executable bits and
# contents) together with the words.
key() {
	local paths=()
	while [ "$1" != -- ]; do
		paths+=("${1#"$PWD"/}")
		shift
	done
	{
		printf '%s\n' "$@"
		if [ ${#paths[@]} -gt 0 ]; then
			find "${paths[@]}" -type l -printf '%p -> %l\n' -o -type f -perm -u+x -printf '%p runs\n' | LC_ALL=C sort
			find "${paths[@]}" -type f -print0 | LC_ALL=C sort -z | xargs -0r sha256sum
		fi
	} | sha256sum | cut -c1-16
}

# cache_entry DIR KEY COMMAND... makes sure that DIR/KEY exists. COMMAND gets an empty directory
# to fill as its last argument; the entry appears only once it has succeeded.
cache_entry() {
	local dir=$1 entry=$1/$2 lock
	shift 2
	mkdir -p "$dir"
	exec {lock}<"$dir"
	flock "$lock"
	if [ ! -d "$entry" ]; then
		rm -rf --one-file-system "$dir/partial"
		mkdir "$dir/partial"
		"$@" "$dir/partial" {lock}<&-
		sync --file-system "$dir"
		mv "$dir/partial" "$entry"
	fi
	touch "$entry"
	# The three entries used last stay, which is enough for switching between branches.
	find "$dir" -mindepth 1 -maxdepth 1 -printf '%T@ %p\0' | sort -zrn | tail -zn +4 | cut -zd' ' -f2- |
		xargs -0r rm -rf --one-file-system
	exec {lock}<&-
}
