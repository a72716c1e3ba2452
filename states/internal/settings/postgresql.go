package settings

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"trueup/internal/lang/lazy"
)

const postgresqlString = `'(?:[^'\\]|\\.|'')*'`

var (
	postgresqlLine   = lazy.Regexp(`^\s*([A-Za-z_][\w.$]*)(?:\s*=\s*|\s+)(` + postgresqlString + `|[^#]*?)\s*(?:#.*)?$`)
	postgresqlName   = lazy.Regexp(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)?$`)
	postgresqlQuoted = lazy.Regexp(`^` + postgresqlString + `$`)
	postgresqlEscape = lazy.Regexp(`''|\\[0-7]{1,3}|\\.`)
	postgresqlBare   = lazy.Regexp(`^(-?\d+[A-Za-z]*|-?\d+\.\d+|[A-Za-z_]\w*)$`)
	postgresqlAmount = lazy.Regexp(`^(-?\d+(?:\.\d+)?) ?([A-Za-z]+)$`)
)

// postgresqlUnits has each unit in bytes or, as a negative number, in microseconds.
var postgresqlUnits = map[string]int64{
	"B": 1, "kB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40,
	"us": -1, "ms": -1e3, "s": -1e6, "min": -60e6, "h": -3600e6, "d": -86400e6,
}

func postgresqlDialect() dialect {
	d := plainDialect("PostgreSQL", parsePostgreSQL)
	d.locate = func(s Setting, _ []statement) (section, name string, err error) {
		if !postgresqlName().MatchString(s.Key.String()) {
			err = errors.New("a name has only letters, digits, _ and one dot, and there are no sections")
		}
		return "", s.Key.String(), err
	}
	d.foldName = strings.ToLower
	d.mean = func(_, key, value string) (string, string) { return key, meanPostgreSQL(value) }
	d.spell = spellPostgreSQL
	d.unquote = unquotePostgreSQL
	d.title = nil
	d.separator = " = "
	d.yes = "on"
	d.no = "off"
	d.usesSuggestions = true
	d.repeats = isAmong("include include_dir include_if_exists")
	d.wordsOf = func(key string) wording {
		return wording{separator: ",", startsEmpty: strings.HasSuffix(key, "_libraries")}
	}
	return d
}

func parsePostgreSQL(text string) (all []statement) {
	for _, l := range splitLines(text) {
		if l.isComment("#") {
			if l.text[0] == '#' && !strings.HasPrefix(l.text, "# ") {
				all = l.suggest(all, "", "=")
			}
			continue
		}
		match := postgresqlLine().FindStringSubmatchIndex(l.text)
		if match == nil {
			continue
		}
		st := l.assignment("", match)
		var isQuoted bool
		st.value, isQuoted = unquotePostgreSQL(st.spelt)
		if !isQuoted && strings.ContainsAny(st.spelt, " \t%\"',*") { // PostgreSQL would not start on it
			st.value = expands + st.value
		}
		switch strings.ToLower(st.name) {
		case "include", "include_if_exists":
			st.includes = []string{st.value}
		case "include_dir":
			st.includes = []string{st.value + "/*.conf"}
		}
		all = append(all, st)
	}
	return all
}

func unquotePostgreSQL(spelt string) (string, bool) {
	if !postgresqlQuoted().MatchString(spelt) {
		return spelt, false
	}
	return postgresqlEscape().ReplaceAllStringFunc(spelt[1:len(spelt)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string([]byte{byte(code)})
		}
		if i := strings.Index("bfnrt", escape[1:]); i >= 0 {
			return string("\b\f\n\r\t"[i])
		}
		return escape[1:]
	}), true
}

func spellPostgreSQL(value string, old statement) (string, error) {
	if value == noValue {
		return "", errNeedsValue
	}
	if postgresqlBare().MatchString(value) && !strings.HasPrefix(old.spelt, "'") {
		return value, nil
	}
	return "'" + strings.NewReplacer("'", "''", `\`, `\\`, "\n", `\n`).Replace(value) + "'", nil
}

func meanPostgreSQL(value string) string {
	match := postgresqlAmount().FindStringSubmatch(value)
	if match == nil || postgresqlUnits[match[2]] == 0 {
		return meanBool(value)
	}
	amount, _ := new(big.Rat).SetString(match[1]) // the pattern has checked it
	unit := postgresqlUnits[match[2]]
	return fmt.Sprint(expands, unit > 0, amount.Mul(amount, big.NewRat(unit, 1)))
}
