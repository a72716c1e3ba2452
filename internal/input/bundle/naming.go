package bundle

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/host"
	"trueup/internal/lang"
)

// NeedSpelledOut has those paths travel that the text of the modules names. A load does not come to
// all of them: it knows nothing of shell, and passes over what depends on the machine. root is the
// directory of the root module.
func (b *Bundle) NeedSpelledOut(root string) {
	if len(b.optional) == 0 {
		return
	}
	var files []*Entry
	for path, e := range b.entries {
		if e.Kind != host.Directory && filepath.Ext(path) == ".hcl" && b.modules[filepath.Dir(path)] {
			files = append(files, e)
		}
	}
	for _, e := range files {
		data, _ := os.ReadFile(e.local) // the load reports what is wrong with it
		text, _ := lang.Normalize(e.local, data)
		if file, diags := hclsyntax.ParseConfig(text, e.local, hcl.InitialPos); !diags.HasErrors() {
			namer{bundle: b, dir: filepath.Dir(e.local), root: root}.body(file.Body.(*hclsyntax.Body))
		}
	}
}

// namer finds the paths that one file of states names.
type namer struct {
	bundle    *Bundle
	dir, root string
}

// programArgs are the arguments that hold a command, which starts in the module's directory.
var programArgs = []string{"run", "unless", "onlyif", "validate", "health", "drain", "uncordon", "read", "apply", "remove", "refresh"}

// unknownPart stands in a text for what is computed.
const unknownPart = "\x00"

func (n namer) body(body *hclsyntax.Body) {
	for _, block := range body.Blocks {
		n.body(block.Body)
	}
	for name, attr := range body.Attributes {
		// With exclude, only the load can tell what is copied.
		if path := n.text(attr.Expr); strings.HasSuffix(name, "source") && isKnown(path) && body.Attributes["exclude"] == nil {
			path = lang.Abs(n.dir, path)
			if !n.bundle.modules[path] || path == n.dir {
				n.bundle.needAll(path)
			}
		}
		n.expression(attr.Expr, slices.Contains(programArgs, name))
	}
}

func isKnown(text string) bool { return text != "" && !strings.Contains(text, unknownPart) }

// expression finds the files that functions read, and in a command those that its words name.
func (n namer) expression(expr hclsyntax.Expression, isProgram bool) {
	var skipped []hcl.Range // to ask whether a file exists is not to name it
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.FunctionCallExpr:
			isRead := strings.HasPrefix(node.Name, "file") || node.Name == "templatefile"
			if node.Name == "fileexists" || node.Name == "fileset" {
				skipped = append(skipped, node.Range())
			} else if isRead && len(node.Args) > 0 && isKnown(n.text(node.Args[0])) {
				n.bundle.Need(lang.Abs(n.dir, n.text(node.Args[0])))
			}
		case *hclsyntax.TemplateExpr:
			if isProgram && !slices.ContainsFunc(skipped, node.Range().Overlaps) {
				n.words(n.text(node))
			}
		}
		return nil
	})
}

// words takes the words of a command for paths. A directory counts only if it is written with a slash, and
// what travels anyway is not searched for more.
func (n namer) words(text string) {
	const ownDir = "\x01" // keeps a space in the module's path from ending a word
	text = strings.ReplaceAll(text, n.dir, ownDir)
	endsWord := func(c rune) bool { return strings.ContainsRune(" \t\n\"'`;&|<>()=", c) }
	for word := range strings.FieldsFuncSeq(text, endsWord) {
		word = strings.ReplaceAll(word, ownDir, n.dir)
		path := lang.Abs(n.dir, word)
		if !isKnown(word) || n.bundle.nearestOptional(path) == "" {
			continue
		}
		if info, err := os.Stat(path); err == nil && (!info.IsDir() || strings.Contains(word, "/")) {
			n.bundle.needAll(path)
		}
	}
}

// text returns what a string says, with unknownPart for all that is computed, except the modules' directories.
func (n namer) text(expr hclsyntax.Expression) string {
	switch expr := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		if expr.Val.Type() == cty.String {
			return expr.Val.AsString()
		}
	case *hclsyntax.TemplateWrapExpr:
		return n.text(expr.Wrapped)
	case *hclsyntax.TemplateExpr:
		var text strings.Builder
		for _, part := range expr.Parts {
			text.WriteString(n.text(part))
		}
		return text.String()
	case *hclsyntax.ScopeTraversalExpr:
		last, _ := expr.Traversal[len(expr.Traversal)-1].(hcl.TraverseAttr)
		switch expr.Traversal.RootName() + "." + last.Name {
		case "path.module":
			return n.dir
		case "path.root":
			return n.root
		}
	}
	return unknownPart
}
