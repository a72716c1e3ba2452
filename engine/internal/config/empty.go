package config

import (
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// RangeOf returns where an argument is written, or else the block.
func (r *Resource) RangeOf(arg string) hcl.Range { return r.instance.rangeOf(arg) }

// IsCutShort reports whether an empty value is all that stands for the last name of a path argument,
// which therefore names the directory above.
func (r *Resource) IsCutShort(arg string) bool {
	path, gapped := r.withGaps(arg)
	last := filepath.Base(filepath.Clean(gapped))
	// A function may have made something else of a text with gaps, which then tells nothing.
	isSame := filepath.Clean(lang.CloseGaps(gapped)) == filepath.Clean(path)
	return isSame && strings.Contains(last, lang.Gap) && strings.Trim(lang.CloseGaps(last), ".") == ""
}

// HasGap reports whether an empty value has gone into the text of an argument.
func (r *Resource) HasGap(arg string) bool {
	text, gapped := r.withGaps(arg)
	return gapped != text && lang.CloseGaps(gapped) == text
}

// withGaps returns the text of an argument as it is, and with its gaps. Both are "" if it is not written.
func (r *Resource) withGaps(arg string) (text, gapped string) {
	i := r.instance
	attr := i.block.attr(arg)
	field, _ := resource.Find(r.Type.Args(), arg)
	if attr == nil {
		return "", ""
	}
	_ = i.scope.later(func() { // the first evaluation has reported any fault
		text, _ = keyName(i.arg(field).value)
		v, _ := showGaps.eval(i.scope, attr.Expr, i).Unmark()
		gapped, _ = keyName(v)
	})
	return text, gapped
}
