#!/bin/bash
# Gathers the kernel's modules and their firmware, as the lists in image/drivers say.
# It fails if a module lacks another that it needs, or firmware that no line excuses.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

lists=$PWD/image/drivers
parts=$WORK/base-$ARCH/parts
system=$WORK/system-$ARCH
release=$(basename "$parts"/usr/lib/modules/*)
modules=usr/lib/modules/$release

# pattern LIST prints its lines as one regular expression.
pattern() {
	grep -Ev '^(#|$)' "$lists/$1" | paste -sd '|'
}

# A module stays if one that stays depends on it.
add_modules() {
	mkdir -p usr/lib/modules
	ln -s usr/lib lib
	cp -al "$parts/$modules" usr/lib/modules
	tool depmod --basedir . "$release"
	sed "s|^kernel/|$ARCH |" "$modules/modules.dep" | grep -Pv "^($(pattern removed))" |
		sed "s|^$ARCH |kernel/|; s/:/ /" | tr -s ' ' '\n' | sort -u >kept
	(cd "$modules" && find kernel -type f | sort | comm -23 - "$OLDPWD/kept" | xargs rm && find kernel -type d -empty -delete)
	tool depmod --basedir . "$release"
	sed "s|^|$modules/|" kept | tool xargs modinfo >described
}

check_dependencies() {
	local missing
	missing=$(awk '$1 == "depends:" {gsub(/-/, "_"); print $2}' described | tr , '\n' | grep . | sort -u |
		comm -23 - <(awk '$1 == "name:" {print $2}' described | sort -u))
	if [ -n "$missing" ]; then
		echo "Other modules need these, which the image lacks: ${missing//$'\n'/ }" >&2
		exit 1
	fi
}

# newest FILE prints what Debian has of it. Intel's and Realtek's Wi-Fi drivers name their last version, and take any earlier one.
newest() {
	local name=$1 stem version end
	if [[ $name =~ ^(iwlwifi-.*-c?|rtw89/.*_fw-)([0-9]+)(\.ucode|\.bin)$ ]]; then
		stem=${BASH_REMATCH[1]} version=${BASH_REMATCH[2]} end=${BASH_REMATCH[3]}
		while [ "$version" -gt 0 ] && [ ! -e "$stem$version$end" ]; do
			version=$((version - 1))
		done
		name=$stem$version$end
		# They ask for this one without naming it.
		[ ! -e "${stem%-*}.pnvm" ] || echo "${stem%-*}.pnvm"
	fi
	[ -e "$name" ] && echo "$name"
}

# The kernel unpacks them as it loads them.
add_firmware() {
	local module file
	awk -v arch="$ARCH" '$1 == "filename:" {module = $2; sub(".*/kernel/", "", module)} $1 == "firmware:" {print arch, module, $2}' described |
		grep -Pv "^($(pattern without-firmware))" | while read -r _ module file; do
		(cd "$parts/usr/lib/firmware" && newest "$file") || [ -e "$system/usr/lib/firmware/$file" ] || echo "$ARCH $module $file" >>missing
	done | sort -u >named
	if [ -e missing ]; then
		cat missing >&2
		echo "These modules name firmware that the image lacks. Add its package to firmware_packages, or excuse it in image/drivers/without-firmware." >&2
		exit 1
	fi
	while read -r file; do
		install -Dm644 "$parts/usr/lib/firmware/$file" "usr/lib/firmware/$file"
	done <named
	tool find usr/lib/firmware -type f -exec xz --check=crc32 --threads=1 {} +
	tool hardlink --quiet --ignore-time usr/lib/firmware
	for file in $FIRMWARE_PACKAGES; do
		install -Dm644 -t "usr/share/doc/$file" "$parts/usr/share/doc/$file/copyright"
	done
}

# The Pis' Wi-Fi chips choose their files by the board's name. All drivers need the table of the channels that each country allows.
add_wifi_files() {
	local tree=$PWD
	if [ "$ARCH" != amd64 ]; then
		(cd "$parts" && cp -a --parents -t "$tree" usr/lib/firmware/*/*fmac434{30,55,56}-sdio.* usr/share/doc/raspi-firmware/copyright)
	fi
	install -Dm644 -t usr/share/doc/wireless-regdb "$parts/usr/share/doc/wireless-regdb/copyright"
	install -Dm644 "$parts/usr/lib/firmware/regulatory.db-debian" usr/lib/firmware/regulatory.db
	install -Dm644 "$parts/usr/lib/firmware/regulatory.db.p7s-debian" usr/lib/firmware/regulatory.db.p7s
}

make_drivers() (
	cd "$1"
	add_modules
	check_dependencies
	add_firmware
	add_wifi_files
	rm kept described named
)

cached "drivers-$ARCH" "$(key "$0" "$lists" -- "$(entry "system-$ARCH")")" make_drivers
