// Package layers checks the shape of the code: which package may import which.
package layers

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/nodeinit/nodeinit/"

var root = os.DirFS("../..")

// layers lists folders of pkg and pkg/internal. One that is not listed is in its parent's layer.
var layers = [][]string{
	{"base", "cluster"},
	{"config", "pki", "wire", "nodeop", "join/founding", "etcd/membership", "images/platform", "cloudinit/hostconf", "cloudinit/netplan", "upgrade/bundle", "upgrade/rollout", "trust/rotation"},
	{"seed", "api", "rpc", "machine", "net", "images", "kube", "cloudinit/seedfs", "etcd/datastore", "upgrade/slots", "status/distress", "backup/archive", "backup/repository", "apply/keys", "apply/revision"},
	{"join", "etcd", "leader", "nodeop/reboot", "role", "management", "edge", "upgrade", "backup", "addon", "status", "cloudinit", "apply", "trust", "installer"},
	{"node", "lab"},
}

// layerOf returns -1 for a folder that has no layer.
func layerOf(dir string) int {
	name, inPkg := strings.CutPrefix(dir, "pkg/")
	for name = strings.TrimPrefix(name, "internal/"); inPkg && name != "."; name = path.Dir(name) {
		if layer := slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, name) }); layer >= 0 {
			return layer
		}
	}
	return -1
}

// sources parses the product's files under pkg, whatever system they are built for.
func sources(t *testing.T) map[string]*ast.File {
	t.Helper()
	files := map[string]*ast.File{}
	err := fs.WalkDir(root, "pkg", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/") {
			return err
		}
		text, err := fs.ReadFile(root, name)
		if err == nil {
			files[name], err = parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("read %d files: %v", len(files), err)
	}
	return files
}

func imports(file *ast.File) (paths []string) {
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
		paths = append(paths, imported)
	}
	return paths
}

func TestImportsNeverPointUp(t *testing.T) {
	for name, file := range sources(t) {
		layer := layerOf(path.Dir(name))
		if layer < 0 {
			t.Errorf("%s has no layer: add its package to the table in this test", name)
			continue
		}
		for _, imported := range imports(file) {
			if dir, ours := strings.CutPrefix(imported, module); ours && (layerOf(dir) < 0 || layerOf(dir) > layer) {
				t.Errorf("%s, in layer %d, imports %s", name, layer, dir)
			}
		}
	}
}

func TestOnlyTheWiringNamesAnAddon(t *testing.T) {
	const addons = "pkg/internal/addon"
	for name, file := range sources(t) {
		for _, imported := range imports(file) {
			if strings.HasPrefix(imported, module+addons) && !strings.HasPrefix(name, addons) && path.Dir(name) != "pkg/node" {
				t.Errorf("%s imports %s: give the add-on a hook instead", name, imported)
			}
		}
	}
}

// Certificates need the types of net and crypto/tls, so those two are judged by what is used of them.
var (
	ioPackage = regexp.MustCompile(`^(os|syscall|io/ioutil|net/http|golang\.org/x/sys|` + module + `pkg/internal/base/state)(/|$)`)
	ioName    = regexp.MustCompile(`^(net|tls)\.(Dial|Listen|Lookup|Resolve|DefaultResolver|Interface|Load)`)
)

func TestDecisionsDoNoIO(t *testing.T) {
	for name, file := range sources(t) {
		if layer := layerOf(path.Dir(name)); layer < 0 || layer > 1 || path.Dir(name) == "pkg/internal/base/state" || path.Dir(name) == "pkg/internal/base/limit" {
			continue
		}
		for _, imported := range imports(file) {
			if ioPackage.MatchString(imported) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
		for node := range ast.Preorder(file) {
			if use, ok := node.(*ast.SelectorExpr); ok {
				if from, ok := use.X.(*ast.Ident); ok && ioName.MatchString(from.Name+"."+use.Sel.Name) {
					t.Errorf("%s uses %s.%s", name, from.Name, use.Sel.Name)
				}
			}
		}
	}
}

func TestANodesBuildHasNeitherTheLabNorTheLaptopsCommands(t *testing.T) {
	forbidden := regexp.MustCompile(`(?m)^` + module + `(pkg/lab|pkg/internal/lab|cmd/nodeinit/internal)\b.*`)
	for tags, want := range map[string]bool{"node": false, "": true} {
		list := exec.Command("go", "list", "-deps", "-tags", tags, module+"cmd/nodeinit")
		list.Env = append(os.Environ(), "GOOS=linux")
		packages, err := list.Output()
		if found := forbidden.FindAll(packages, -1); err != nil || (len(found) > 0) != want {
			t.Errorf("with the tags %q, the build has %s (%v)", tags, found, err)
		}
	}
}

func TestRootModuleHasNoReplace(t *testing.T) {
	text, err := fs.ReadFile(root, "go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if regexp.MustCompile(`(?m)^\s*replace\b`).Match(text) {
		t.Error("go.mod has a replace directive, with which `go install` refuses the module")
	}
}
