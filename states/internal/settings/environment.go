package settings

import (
	"errors"
	"strings"

	"trueup/internal/lang/lazy"
)

// /etc/environment is read by pam_env, which expands nothing and knows no escapes. A # ends the line even
// within quotes, and a quote is dropped only as the first or the last character of a value.

// environmentLine captures the name, and the value with its continued lines.
var environmentLine = lazy.Regexp(`(?m)^[ \t]*(?:export )?([A-Za-z_]\w*)=((?:\\\n|[^#\n])*)[^\n]*\n?`)

// maxEnvironmentValue is about what pam_env's buffer holds.
const maxEnvironmentValue = 8000

func environmentDialect() dialect {
	d := plainDialect("a login", parseEnvironment)
	d.locate = locateVariable
	d.spell = spellEnvironment
	d.title = nil
	d.separator = "="
	d.wordsOf = func(key string) wording {
		if strings.HasSuffix(key, "PATH") {
			return wording{separator: ":", startsEmpty: key != "PATH"}
		}
		if strings.EqualFold(key, "no_proxy") {
			return wording{separator: ",", startsEmpty: true}
		}
		return wording{separator: " ", startsEmpty: true}
	}
	return d
}

func parseEnvironment(text string) (all []statement) {
	for _, match := range environmentLine().FindAllStringSubmatchIndex(text, -1) {
		st := statement{
			name: text[match[2]:match[3]], spelt: text[match[4]:match[5]],
			start: match[0], nameEnd: match[3], from: match[4], to: match[5], end: match[1],
		}
		st.value = strings.ReplaceAll(st.spelt, "\\\n", "")
		if strings.IndexAny(st.value, `"'`) == 0 {
			st.value = st.value[1:]
			if strings.HasSuffix(st.value, `"`) || strings.HasSuffix(st.value, "'") {
				st.value = st.value[:len(st.value)-1]
			}
		}
		all = append(all, st)
	}
	return all
}

// spellEnvironment picks the quotes with which a shell that sources the file gets the same value, if there are any.
func spellEnvironment(value string, old statement) (string, error) {
	switch {
	case strings.Contains(value, "#"):
		return "", errors.New("a login would get only what comes before the #, since this file has no way to quote it; in a URL, write %23")
	case len(value) > maxEnvironmentValue:
		return "", errors.New("it is too long for a login to read")
	case envBare().MatchString(value) && strings.IndexAny(old.spelt, `"'`) != 0:
		return value, nil
	case strings.ContainsAny(value, "\"$`\\") && !strings.Contains(value, "'"):
		return "'" + value + "'", checkOneLine(value)
	}
	return `"` + value + `"`, checkOneLine(value)
}
