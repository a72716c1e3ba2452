package lang

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"trueup/internal/lang/lazy"
)

func textFunctions() functions {
	test := func(second string, holds func(a, b string) bool) function.Function {
		return ofStrings(cty.Bool, []string{"string", second}, func(args []string) (cty.Value, error) {
			return cty.BoolVal(holds(args[0], args[1])), nil
		})
	}
	clock := func(now func() time.Time) function.Function {
		return ofStrings(cty.String, nil, func([]string) (cty.Value, error) {
			return cty.StringVal(now().UTC().Format(time.RFC3339)), nil
		})
	}
	loaded := time.Now()
	return functions{
		"startswith":    test("prefix", strings.HasPrefix),
		"endswith":      test("suffix", strings.HasSuffix),
		"strcontains":   test("substring", strings.Contains),
		"replace":       ofStrings(cty.String, []string{"string", "search", "replacement"}, replace),
		"basename":      ofString("path", func(p string) (string, error) { return filepath.Base(p), nil }),
		"dirname":       ofString("path", func(p string) (string, error) { return filepath.Dir(p), nil }),
		"timestamp":     clock(time.Now),
		"plantimestamp": clock(func() time.Time { return loaded }),
		"timecmp":       ofStrings(cty.Number, []string{"a", "b"}, compareTimes),
		"version_match": versionMatchFunc(),
		"systemd_quote": function.New(&function.Spec{
			Params: []function.Parameter{{Name: "arguments", Type: cty.List(cty.String)}},
			Type:   function.StaticReturnType(cty.String),
			Impl:   systemdQuote,
		}),
	}
}

var plainArgument = lazy.Regexp(`^[\w/.,:=@+-]+$`)

// systemdQuote spells a program and its arguments for an Exec setting, so that systemd expands nothing in them.
func systemdQuote(args []cty.Value, _ cty.Type) (cty.Value, error) {
	var words []string
	for _, item := range args[0].Elements() {
		if item.IsNull() {
			return cty.NilVal, function.NewArgErrorf(0, "the list holds a null")
		}
		if !item.IsKnown() {
			return cty.UnknownVal(cty.String), nil
		}
		word := item.AsString()
		if !plainArgument().MatchString(word) {
			escapes := []string{`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`, "\r", `\r`, "\t", `\t`}
			if words != nil { // no variable is expanded in the program's own name
				escapes = append(escapes, "$", "$$")
			}
			word = `"` + strings.NewReplacer(escapes...).Replace(word) + `"`
		}
		words = append(words, word)
	}
	return cty.StringVal(strings.Join(words, " ")), nil
}

func replace(args []string) (cty.Value, error) {
	text := args[0]
	search := args[1]
	with := args[2]
	pattern, err := searchPattern(search)
	switch {
	case err != nil:
		return cty.NilVal, function.NewArgError(1, err)
	case pattern == nil:
		return ExactString(strings.ReplaceAll(text, search, with)), nil
	}
	return ExactString(pattern.ReplaceAllString(text, with)), nil
}

// searchPattern takes a search between slashes as a regular expression. It returns nil for any other.
func searchPattern(search string) (*regexp.Regexp, error) {
	if len(search) < 2 || search[0] != '/' || search[len(search)-1] != '/' {
		return nil, nil
	}
	return regexp.Compile(search[1 : len(search)-1])
}

func compareTimes(args []string) (cty.Value, error) {
	var times [2]time.Time
	for i := range times {
		var err error
		times[i], err = time.Parse(time.RFC3339, args[i])
		if err != nil {
			return cty.NilVal, function.NewArgErrorf(i, "%q is not an RFC 3339 time", args[i])
		}
	}
	return cty.NumberIntVal(int64(times[0].Compare(times[1]))), nil
}

// releaseNumber finds the upstream release in a version such as v1.7.2, 1:1.6.20~ds1-1 or 6.1.0-18-amd64.
var releaseNumber = lazy.Regexp(`^(?:\d+:)?v?(\d+(?:\.\d+)*)`)

// versionMatchFunc takes its arguments untyped, or HCL would turn the number 1.10 into "1.1".
func versionMatchFunc() function.Function {
	params := append(param("version", cty.DynamicPseudoType), param("constraint", cty.DynamicPseudoType)...)
	return ofKnown(params, nil, func(args []cty.Value) (cty.Value, error) {
		for i, arg := range args {
			if arg.Type() != cty.String {
				return cty.NilVal, function.NewArgErrorf(i, "it must be a string, since the number 1.10 is 1.1")
			}
		}
		match := releaseNumber().FindStringSubmatch(strings.TrimSpace(args[0].AsString()))
		if match == nil {
			return cty.NilVal, function.NewArgErrorf(0, "%q does not start with a version number", args[0].AsString())
		}
		release, err := version.NewVersion(match[1])
		if err != nil {
			return cty.NilVal, function.NewArgError(0, err)
		}
		constraint, err := version.NewConstraint(args[1].AsString())
		if err != nil {
			return cty.NilVal, function.NewArgError(1, fmt.Errorf(`%w; write one like ">= 1.7, < 2.0"`, err))
		}
		return cty.BoolVal(constraint.Check(release)), nil
	})
}
