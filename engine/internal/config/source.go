package config

import (
	"errors"

	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
)

// callee loads the module that a call names.
func (l *loader) callee(m *module, call *block) *module {
	if !l.require(call.Block, "source") {
		return nil
	}
	source, ok := l.literal(call, "source", "./modules/web")
	checksum, alsoOK := l.literal(call, "checksum", "sha256:…")
	if !ok || !alsoOK {
		return nil
	}
	var callee *module
	dir, err := l.locate(m, source, checksum)
	if err == nil {
		callee, err = l.module(dir)
	}
	if err != nil {
		l.errorf(call.attr("source").Expr.Range(), "Cannot load the module", "%s", diag.Sentence(err))
	}
	return callee
}

func (l *loader) literal(call *block, name, example string) (string, bool) {
	attr := call.attr(name)
	if attr == nil {
		return "", true
	}
	v, diags := attr.Expr.Value(nil)
	if diags.HasErrors() || v.Type() != cty.String || v.IsNull() {
		l.errorf(attr.Expr.Range(), "Invalid module "+name, "A %s is a literal string, such as %q.", name, example)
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
