package cloudconfig

import (
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// sourcesEditor changes a list of apt's sources, and keeps all else in it as it is.
type sourcesEditor struct {
	mirrors
	release string
	// replace returns the URI to write, for one of the distribution's archives that is to have another mirror.
	replace func(uri, mirror string) string
}

// editSources returns a list of sources, in either form, with other mirrors and without the disabled suites.
func editSources(text string, m mirrors, release string, replace func(uri, mirror string) string) string {
	e := sourcesEditor{mirrors: m, release: release, replace: replace}
	if !isDeb822().MatchString(text) {
		return sourceLine().ReplaceAllStringFunc(text, e.line)
	}
	paragraphs := strings.SplitAfter(text, "\n\n")
	for i, paragraph := range paragraphs {
		paragraphs[i] = e.paragraph(paragraph)
	}
	return strings.Join(paragraphs, "")
}

// uri returns the URI for an entry. Only an entry for the distribution's own archives gets another one.
func (e sourcesEditor) uri(old, suite, components string) string {
	base, _, _ := strings.Cut(strings.ReplaceAll(suite, "/", "-"), "-")
	isOwnSuite := slices.Contains([]string{e.release, "stable", "oldstable", "testing", "unstable", "sid"}, base)
	isOwn := isOwnSuite && ownComponent().MatchString(components) && !otherVendor(old, components)
	mirror := e.primary
	if strings.HasSuffix(suite, "-security") || strings.HasSuffix(suite, "/updates") {
		mirror = e.security
	}
	if !isOwn || mirror == "" {
		return old
	}
	return e.replace(old, mirror)
}

var (
	ownComponent = lazy.Regexp(`(^|\s)(main|contrib|non-free|non-free-firmware|restricted|universe|multiverse)(\s|$)`)
	// archivePath matches the URI of a mirror of Debian or Ubuntu: one with no path, or one that ends as theirs do.
	archivePath = lazy.Regexp(`^mirror\+|^\w+://[^/]+(/(pub|linux|mirrors?|packages|debian|ubuntu))*(/(debian|ubuntu)(-security|-ports)?)?/?$`)
	// sourceLine has groups for all before the URI, the URI, the space, the suite and the components.
	sourceLine  = lazy.Regexp(`(?m)^([ \t]*deb(?:-src)?[ \t]+(?:\[[^\]\n]*\][ \t]*)?)(\S+)([ \t]+)(\S+)(.*)$`)
	sourceField = lazy.Regexp(`(?mi)^(URIs|Suites|Components):[ \t]*(.*)$`)
)

// otherVendor reports whether an entry is a third party's, many of which name their suite and component as the distribution does.
func otherVendor(uri, components string) bool {
	return !archivePath().MatchString(uri) && len(strings.Fields(components)) < 2
}

func (e sourcesEditor) line(line string) string {
	match := sourceLine().FindStringSubmatch(line)
	if slices.Contains(e.disabled, match[4]) {
		return "# Disabled by disable_suites: " + line
	}
	return match[1] + e.uri(match[2], match[4], match[5]) + match[3] + match[4] + match[5]
}

func (e sourcesEditor) paragraph(text string) string {
	fields := map[string]string{}
	for _, match := range sourceField().FindAllStringSubmatch(text, -1) {
		fields[strings.ToLower(match[1])] = strings.TrimSpace(match[2])
	}
	all := strings.Fields(fields["suites"])
	if len(all) == 0 {
		return text
	}
	suites := slices.DeleteFunc(slices.Clone(all), func(suite string) bool { return slices.Contains(e.disabled, suite) })
	if len(suites) == 0 {
		disabled := "# Disabled by disable_suites:\n"
		for line := range strings.Lines(strings.TrimRight(text, "\n") + "\n") {
			disabled += "# " + line
		}
		return disabled + "\n"
	}
	var uris []string
	for uri := range strings.FieldsSeq(fields["uris"]) {
		uris = append(uris, e.uri(uri, all[0], fields["components"]))
	}
	changed := map[string]string{"uris": strings.Join(slices.Compact(uris), " "), "suites": strings.Join(suites, " ")}
	return sourceField().ReplaceAllStringFunc(text, func(line string) string {
		name, _, _ := strings.Cut(line, ":")
		key := strings.ToLower(name)
		if value, isEdited := changed[key]; isEdited && value != fields[key] {
			return name + ": " + value
		}
		return line
	})
}
