package bundle

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"trueup/internal/lang"
)

const ignoreFile = ".trueupignore"

// ignores is the rules of the ignore files above a path, in git's syntax. The last that matches counts.
type ignores []ignoreRule

type ignoreRule struct {
	dir, glob         string
	negated, dirsOnly bool
}

// read adds the rules of an ignore file, if it exists. Its path and its rules are relative to dir.
func (rules ignores) read(dir, name string) (ignores, error) {
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return rules, nil
	}
	text, diags := lang.Normalize(path, data)
	if diags != nil {
		return rules, diags
	}
	return rules.with(dir, string(text)), err
}

func (rules ignores) with(dir, text string) ignores {
	rules = slices.Clip(rules)
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		rule := ignoreRule{dir: strings.TrimSuffix(dir, "/") + "/"}
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.dirsOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		if strings.HasSuffix(line, "/**") { // all that is in it, and not itself
			line += "/*"
		}
		rule.glob = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(line, "/"))
		rules = append(rules, rule)
	}
	return rules
}

func (rules ignores) match(path string, isDir bool) bool {
	rule := rules.last(path, isDir)
	return rule != nil && !rule.negated
}

// include reports whether a rule that starts with ! has the last word on a path.
func (rules ignores) include(path string, isDir bool) bool {
	rule := rules.last(path, isDir)
	return rule != nil && rule.negated
}

func (rules ignores) last(path string, isDir bool) *ignoreRule {
	for i, rule := range slices.Backward(rules) {
		if inner, ok := strings.CutPrefix(path, rule.dir); ok && (isDir || !rule.dirsOnly) && doublestar.MatchUnvalidated(rule.glob, inner) {
			return &rules[i]
		}
	}
	return nil
}
