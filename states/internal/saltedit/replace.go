package saltedit

import (
	"cmp"
	"fmt"
	"strings"

	"trueup/internal/lang/pyregexp"
)

// Replace is file.replace.
type Replace struct {
	Pattern     string  `arg:"pattern,required"`
	With        string  `arg:"with"`
	Flags       *string `arg:"flags"`
	Count       int     `arg:"count"`
	Literal     bool    `arg:"literal"`
	Otherwise   *string `arg:"otherwise"`
	OtherwiseAt string  `arg:"otherwise_at" enum:"end,start"`
}

// Rewrite returns the edited text.
func (r *Replace) Rewrite(text string) (string, error) {
	flags := pyregexp.Bytes
	for _, letter := range *cmp.Or(r.Flags, new("m")) {
		if pyregexp.FlagNamed(string(letter)) == 0 {
			return "", fmt.Errorf("%q is no flag", letter)
		}
		flags |= pyregexp.FlagNamed(string(letter))
	}
	re, err := pyregexp.Compile(r.Pattern, flags)
	if err != nil {
		return "", err
	}
	with := r.With
	if r.Literal {
		with = strings.ReplaceAll(with, `\`, `\\`)
	}
	replaced, count, err := re.Sub(with, text, r.Count)
	if err != nil || count > 0 || r.OtherwiseAt == "" {
		return replaced, err
	}
	added := *cmp.Or(r.Otherwise, &r.With)
	var f finder
	switch {
	case f.compile(`^`+pyregexp.Escape(cmp.Or(added, r.With))+`(?:$|(?=\r\n))`, flags)(text):
		return text, nil
	case r.OtherwiseAt == "start":
		return added + "\n" + text, f.err
	}
	return ended(text, "\n") + added + "\n", f.err
}
