// Package layout holds the rules that the project's own source keeps to.
package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

const top = "../.."

// rows lists the folders from the ground up. A package may import from the rows before its own, and from its own.
var rows = [][]string{
	{"internal/diag", "internal/event"},
	{"internal/host", "internal/statedir"},
	{"internal/lang", "internal/resource", "internal/review"},
	{"internal/clients"},
	{"engine", "states", "modules"},
	{"internal/input"},
	{"internal/compat"},
	{"internal/job"},
	{"internal/ui"},
	{"internal/mode"},
	{"cmd"},
	{"test"},
}

// forbidden are imports within a row that would tie together what is meant to be apart.
var forbidden = map[string][]string{
	"engine":                  {"states", "modules"},
	"states":                  {"engine"},
	"internal/mode/boot":      {"internal/mode/bake", "internal/mode/push"},
	"internal/mode/firstboot": {"internal/mode/bake", "internal/mode/push"},
	"internal/mode/bake":      {"internal/mode/push"},
}

func within(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }

// rowOf returns -1 for a folder that is in no row.
func rowOf(dir string) int {
	return slices.IndexFunc(rows, func(row []string) bool {
		return slices.ContainsFunc(row, func(folder string) bool { return within(dir, folder) })
	})
}

// eachFile parses every Go file of the project that is written by hand, and gives its path below the top.
func eachFile(t *testing.T, visit func(path string, fset *token.FileSet, file *ast.File)) {
	t.Helper()
	paths, err := doublestar.Glob(os.DirFS(top), "**/*.go")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no Go files: %v", err)
	}
	for _, path := range paths {
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, filepath.Join(top, path), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasPrefix(filepath.Base(path), "zz_generated.") {
			visit(path, fset, file)
		}
	}
}

func TestImportsGoDownwards(t *testing.T) {
	eachFile(t, func(path string, _ *token.FileSet, file *ast.File) {
		dir := filepath.Dir(path)
		if rowOf(dir) < 0 {
			t.Errorf("%s is in none of the folders of docs/architecture.md", path)
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "trueup/")
			if ours && !strings.HasSuffix(path, "_test.go") && !mayImport(dir, imported) {
				t.Errorf("%s may not import %s", path, imported)
			}
		}
	})
}

func mayImport(dir, imported string) bool {
	for folder, others := range forbidden {
		if within(dir, folder) && slices.ContainsFunc(others, func(other string) bool { return within(imported, other) }) {
			return false
		}
	}
	return rowOf(imported) <= rowOf(dir)
}

func TestOneStepOnEachLine(t *testing.T) {
	eachFile(t, func(path string, fset *token.FileSet, file *ast.File) {
		for node := range ast.Preorder(file) {
			if idiom := packedIdiom(node); idiom != "" {
				t.Errorf("%s:%d has %s", path, fset.Position(node.Pos()).Line, idiom)
			}
		}
	})
}

func packedIdiom(node ast.Node) string {
	switch n := node.(type) {
	case *ast.IfStmt:
		return headerIdiom(n.Init)
	case *ast.SwitchStmt:
		return headerIdiom(n.Init)
	case *ast.AssignStmt:
		if len(n.Rhs) > 1 {
			return "several assignments in one; give each its line"
		}
	case *ast.IndexExpr:
		if _, literal := n.X.(*ast.CompositeLit); literal {
			return "an index into a literal; use an if, a switch or a named table"
		}
	case *ast.BinaryExpr:
		if n.Op == token.LOR && (isAnd(n.X) || isAnd(n.Y)) {
			return "&& within || without brackets"
		}
	}
	return ""
}

func headerIdiom(init ast.Stmt) string {
	if assign, ok := init.(*ast.AssignStmt); init == nil || (ok && assign.Tok == token.DEFINE) {
		return ""
	}
	return "a header that changes outer state; move that to the line before"
}

func isAnd(e ast.Expr) bool {
	binary, ok := e.(*ast.BinaryExpr)
	return ok && binary.Op == token.LAND
}
