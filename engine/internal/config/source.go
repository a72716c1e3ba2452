package config

import (
	"errors"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
)

// callee loads the module that a call names. Only a local one sees its caller's types.
func (l *loader) callee(m *module, call *block) *module {
	return l.fromSource(m, call.Block, "Cannot load the module", func(dir, source string) (*module, error) {
		if lang.IsURL(source) || strings.HasPrefix(source, BuiltinPrefix) {
			return l.module(dir, l.builtinTypes)
		}
		return l.module(dir, m.types)
	})
}

// fromSource finds the directory that a block's source and checksum name, and has it read. It returns nil after an error.
func (l *loader) fromSource(m *module, b *hclsyntax.Block, failure string, read func(dir, source string) (*module, error)) *module {
	if !l.require(b, "source") {
		return nil
	}
	source, ok := l.literal(b, "source", "./modules/web")
	checksum, alsoOK := l.literal(b, "checksum", "sha256:…")
	if !ok || !alsoOK {
		return nil
	}
	var found *module
	dir, err := l.locate(m, source, checksum)
	if err == nil {
		found, err = read(dir, source)
	}
	if err != nil {
		l.errorf(b.Body.Attributes["source"].Expr.Range(), failure, "%s", diag.Sentence(err))
	}
	return found
}

func (l *loader) literal(b *hclsyntax.Block, name, example string) (string, bool) {
	attr := b.Body.Attributes[name]
	if attr == nil {
		return "", true
	}
	v, diags := attr.Expr.Value(nil)
	if diags.HasErrors() || v.Type() != cty.String || v.IsNull() {
		l.errorf(attr.Expr.Range(), "Invalid "+b.Type+" "+name, "A %s is a literal string, such as %q.", name, example)
		return "", false
	}
	return v.AsString(), true
}

func (l *loader) locate(m *module, source, checksum string) (string, error) {
	switch isURL := lang.IsURL(source); {
	case isURL && l.Locate == nil:
		return "", errors.New("nothing can be fetched here")
	case isURL:
	case checksum != "":
		return "", errors.New("a checksum is for the URL of an archive, and this source is none")
	case strings.HasPrefix(source, BuiltinPrefix):
		name, err := BuiltinPath(l.Builtin, source)
		return lang.BuiltinDir + name, err
	case l.Locate == nil || strings.HasPrefix(m.dir, lang.BuiltinDir):
		return lang.Abs(m.dir, source), nil
	default:
		source = lang.Abs(m.dir, source)
	}
	return l.Locate(source, checksum)
}
