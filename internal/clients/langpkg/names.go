package langpkg

import (
	"errors"
	"fmt"
	"strings"

	"trueup/internal/lang/lazy"
)

// These only split a name from its version, and keep out what could be taken for an option, a path or a URL.
// The tool itself reads the version.
var (
	pipRequirement = lazy.Regexp(`^([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?) *(?:\[([\w., -]*)\])? *([<>=!~][^;]*?)? *(?:; *([\w "'()<>=!~.,*+-]+))?$`)
	pipClause      = lazy.Regexp(`^(===?|[<>]=?|[!~]=)? *(v?\d[\w.*+!-]*)$`)
	pipSeparators  = lazy.Regexp(`[-_.]+`)
	npmRequirement = lazy.Regexp(`^((?:@[A-Za-z0-9][\w.-]*/\w|[A-Za-z0-9])[\w.-]*)(?:@(.+))?$`)
	npmRange       = lazy.Regexp(`^[\w<>=~^*][\w<>=~^*|.+ -]*$`)
	npmTag         = lazy.Regexp(`^[A-Za-z][\w.-]*$`)
	npmVersionLike = lazy.Regexp(`^(v\d|[xX]$|[xX]\.)`)
	gemRequirement = lazy.Regexp(`^(\w[\w.-]*)(?::(.+))?$`)
	packageFile    = lazy.Regexp(`\.(whl|tgz|tar|tar\.gz|gem)$`)
	gemClause      = lazy.Regexp(`^(=|!=|[<>]=?|~>)? *\d[A-Za-z0-9.-]*$`)
)

func isNpmTag(version string) bool {
	return npmTag().MatchString(version) && !npmVersionLike().MatchString(version)
}

// Parse reads a package's name, which may have a version in the form that the tool takes on its command line.
func (t Tool) Parse(text string) (Want, error) {
	var (
		want    Want
		match   []string
		example string
	)
	switch t {
	case Pip:
		example = "name[extra]>=1.2"
		if parts := pipRequirement().FindStringSubmatch(text); parts != nil {
			match = []string{text, NormalPipName(parts[1]), parts[3]}
			want = Want{Extras: strings.ReplaceAll(parts[2], " ", ""), Marker: parts[4]}
		}
	case Npm:
		example = "@scope/name@^1.2"
		match = npmRequirement().FindStringSubmatch(text)
	case Gem:
		example = "name:~> 1.2"
		match = gemRequirement().FindStringSubmatch(text)
	}
	if packageFile().MatchString(text) {
		return want, fmt.Errorf("%q would be taken for a file; for one, use source", text)
	}
	if match == nil {
		return want, fmt.Errorf("%q is not the name of a package, such as \"name\" or %q", text, example)
	}
	want.Name = match[1]
	var err error
	want.Version, err = t.ParseVersion(match[2])
	return want, err
}

// NormalPipName returns the spelling that all those of a Python package's name have in common.
func NormalPipName(name string) string {
	return pipSeparators().ReplaceAllString(strings.ToLower(name), "-")
}

// ParseVersion checks a version or a range, which may be empty, and returns it as the tool takes it.
func (t Tool) ParseVersion(text string) (string, error) {
	switch {
	case text == "":
		return "", nil
	case text == "latest" && t != Npm:
		return "", errors.New(`for the newest version, write ensure = "latest"`)
	case t == Npm && !npmRange().MatchString(text):
		return "", fmt.Errorf(`%q is not a version, a range or a tag, such as "1.2.3", "^1.2" or "next"`, text)
	case t == Npm:
		return text, nil
	}
	clauses := strings.Split(text, ",")
	for i, clause := range clauses {
		clause = strings.TrimSpace(clause)
		parts := pipClause().FindStringSubmatch(clause)
		switch {
		case t == Gem && gemClause().MatchString(clause):
			clauses[i] = clause
		case t == Gem || parts == nil:
			return "", fmt.Errorf(`%q is not a version or a range, such as "1.2.3" or ">= 1.2, < 2"`, text)
		case parts[1] == "":
			clauses[i] = "==" + parts[2]
		default:
			clauses[i] = parts[1] + parts[2]
		}
	}
	return strings.Join(clauses, ","), nil
}

// String words the Want for a plan.
func (w Want) String() string {
	if w.List != "" {
		return "what " + w.List + " lists"
	}
	text := w.Name
	if w.Extras != "" {
		text += "[" + w.Extras + "]"
	}
	return strings.TrimSpace(text + " " + strings.TrimLeft(w.Version, "= "))
}
