package settings

import (
	"errors"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

const phpString = `"(?:[^"\\]|\\(?s:.))*"|'[^']*'`

var (
	// phpLine is matched from the start of a line. A string may run over several.
	phpLine   = lazy.Regexp(`^[ \t]*([^=;\s][^=;\n]*?)[ \t]*=[ \t]*((?:` + phpString + `|[^;\n])*?)[ \t\r]*(?:;[^\n]*)?(?:\n|$)`)
	phpName   = lazy.Regexp(`^\w[\w.-]*(\[[\w.-]*\])?$`)
	phpQuoted = lazy.Regexp(`^(?:` + phpString + `)$`)
	phpEscape = lazy.Regexp(`\\["\\$]|\$\{`)
	phpPlain  = lazy.Regexp(`^[\w./:,@*+-]*$`)
	// phpConstant is what PHP may take for one, or for null, unless it is in quotes.
	phpConstant = lazy.Regexp(`(^|[^\w])[A-Z][A-Z0-9]*_[A-Z0-9_]+($|[^\w])|^(INF|NAN|(?i:none|null))$`)
	// phpExpression is one of error levels, which must stay out of quotes.
	phpExpression = lazy.Regexp(`^[\s&|^~!()\d]*E_[A-Z_]+(?:[\s&|^~!()\d]|E_[A-Z_]+)*$`)
	phpBool       = lazy.Regexp(`^(?i:on|off|yes|no|true|false)$`)
	// phpScope matches the sections that do scope. No later heading leads out of one.
	phpScope = lazy.Regexp(`^(?i:PATH|HOST)=`)
)

// phpDialect is php.ini, in which sections are only headings; or with pools the files of php-fpm.
func phpDialect(pools bool) dialect {
	d := plainDialect("PHP", parsePHP)
	d.mean = meanPHP
	d.spell = spellPHP
	d.unquote = unquotePHP
	d.yes = "On"
	d.no = "Off"
	d.usesSuggestions = true
	d.repeats = func(key string) bool {
		return isAmong("extension zend_extension include")(key) || strings.HasSuffix(key, "[]")
	}
	d.wordsOf = func(key string) wording {
		if key == "include_path" || key == "open_basedir" {
			return wording{separator: ":"}
		}
		return wording{separator: ",", startsEmpty: true, onePerLine: d.repeats(key)}
	}
	if pools {
		d.locate = d.locateInSomeSection
		return d
	}
	d.locate = locatePHP
	d.foldSection = func(section string) string {
		if phpScope().MatchString(section) {
			return strings.ToUpper(section[:4]) + section[4:]
		}
		return ""
	}
	return d
}

func parsePHP(text string) (all []statement) {
	section := ""
	scope := ""
	done := 0
	for _, l := range splitLines(text) {
		if l.start < done || l.isBlank() {
			continue
		}
		count := len(all)
		if l.isComment(";#") {
			if !strings.HasPrefix(l.text[1:], "  ") {
				all = l.suggest(all, section, "=")
			}
		} else if match := iniSection().FindStringSubmatch(l.text); match != nil {
			section = strings.TrimSpace(match[1])
			if phpScope().MatchString(section) {
				scope = section
			}
			all = append(all, l.heading(section))
		} else if match := phpLine().FindStringSubmatchIndex(text[l.start:]); match != nil {
			done = l.start + match[1]
			st := line{text: strings.TrimRight(text[l.start:done], "\n"), start: l.start, end: done}.assignment(section, match)
			st.value = readPHP(st.spelt)
			all = append(all, st)
		}
		if len(all) > count {
			all[count].scope = scope
		}
	}
	return all
}

// readPHP returns what a value stands for. One that PHP works out equals no declared text, except an error level.
func readPHP(spelt string) string {
	value, isQuoted := unquotePHP(spelt)
	switch {
	case isQuoted && phpExpression().MatchString(value):
		return expands + value
	case isQuoted || phpExpression().MatchString(spelt):
		return value
	case strings.EqualFold(spelt, "none") || strings.EqualFold(spelt, "null"):
		return ""
	case strings.ContainsAny(spelt, `=&|^~!(){}"'`):
		return expands + spelt
	}
	return spelt
}

func unquotePHP(spelt string) (string, bool) {
	if !phpQuoted().MatchString(spelt) {
		return spelt, false
	}
	if spelt[0] == '\'' {
		return withoutQuotes(spelt), true
	}
	return phpEscape().ReplaceAllStringFunc(withoutQuotes(spelt), func(special string) string {
		if special == "${" {
			return expands + special
		}
		return special[1:]
	}), true
}

func spellPHP(value string, old statement) (string, error) {
	_, wasQuoted := unquotePHP(old.spelt)
	switch {
	case strings.HasPrefix(value, expands) && !wasQuoted:
		return "", errors.New("PHP works its value out, so it has no words; give the whole value with set")
	case phpBool().MatchString(value) || phpExpression().MatchString(value):
		return value, checkOneLine(value)
	case !wasQuoted && phpPlain().MatchString(value) && !phpConstant().MatchString(value):
		return value, nil
	}
	return `"` + strings.NewReplacer(expands+"${", "${", `\`, `\\`, `"`, `\"`, "$", `\$`).Replace(value) + `"`, checkOneLine(value)
}

func meanPHP(scope, key, value string) (subject, meaning string) {
	if phpExpression().MatchString(value) {
		value = strings.Join(strings.Fields(value), "")
	}
	return scope + "\n" + key, meanBool(value)
}

// locatePHP tells a section from the first part of a dotted name, as "opcache" may be either.
func locatePHP(s Setting, all []statement) (section, name string, err error) {
	name = s.Key.String()
	mentions := func(name string) bool {
		return slices.ContainsFunc(all, func(st statement) bool { return st.role != heading && st.name == name })
	}
	if len(s.Key) > 1 && !mentions(name) {
		first := s.Key[0]
		rest := s.Key[1:].String()
		isHeading := slices.ContainsFunc(all, func(st statement) bool { return st.role == heading && st.section == first })
		isDotted := s.Value == nil && s.Words == nil && !isHeading && first == strings.ToLower(first) && phpName().MatchString(name)
		switch prefixed := strings.ToLower(first) + "." + rest; {
		case !mentions(rest) && mentions(prefixed):
			name = prefixed
		case !isDotted:
			section = first
			name = rest
		}
	}
	isSection := s.Value == nil && s.Words == nil && len(s.Key) == 1
	if (!phpName().MatchString(name) && !isSection) || strings.Contains(section, "]") {
		err = errors.New("a name has only letters, digits and _ . -, and a section's cannot hold ]")
	}
	return section, name, err
}
