package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"trueup/internal/lang/lazy"
)

var (
	mysqlLine    = lazy.Regexp(`^\s*([^=#\s][^=#]*?)(?:\s*=[ \t]*((?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|["'].*|[^#"'])*?))?\s*(?:#.*)?$`)
	mysqlInclude = lazy.Regexp(`^\s*!include(dir)?\s+(.*?)\s*$`)
	mysqlName    = lazy.Regexp(`^\w[\w.-]*$`)
	mysqlSize    = lazy.Regexp(`^(\d+)([KMGTkmgt])$`)
	// mysqlServer matches the groups that the server reads, in the order of the files and not of the groups.
	mysqlServer  = lazy.Regexp(`^(server|galera|client-server|(mysqld|mariadbd?)(-[\d.]+)?)$`)
	mysqlRepeats = lazy.Regexp(`^(replicate_(wild_)?(do|ignore|rewrite)_\w+|binlog_(do|ignore)_db|plugin_load_add|ignore_db_dirs?|performance_schema_instrument|optimizer_switch|)$`)
)

// mysqlDialect is the option files of MySQL and MariaDB.
func mysqlDialect() dialect {
	d := plainDialect("MySQL", parseMySQL)
	d.foldSection = strings.ToLower
	d.foldName = func(name string) string { return strings.TrimPrefix(strings.ReplaceAll(name, "-", "_"), "loose_") }
	d.locate = func(s Setting, all []statement) (string, string, error) {
		if !mysqlName().MatchString(s.Key.name()) {
			return "", "", errors.New("an option's name has only letters, digits, dots, _ and -")
		}
		return d.locateInSomeSection(s, all)
	}
	d.mean = meanMySQL
	d.spell = spellMySQL
	d.unquote = unquoteMySQL
	d.yes = "1"
	d.no = "0"
	d.vet = vetMySQL
	d.repeats = mysqlRepeats().MatchString
	d.wordsOf = func(key string) wording {
		return wording{separator: ",", startsEmpty: d.repeats(key), onePerLine: d.repeats(key)}
	}
	return d
}

// mysqlNamesAFile has the switches whose value would be taken for the name of a file.
var mysqlNamesAFile = isAmong("log_bin log_error relay_log")

// vetMySQL writes true as an option without a value, except where the server may insist on one.
func vetMySQL(_ *draft, t target) (target, error) {
	on, isBool := t.Value.(bool)
	prefix, _, _ := strings.Cut(t.key, "_")
	switch {
	case !isBool:
	case !on && mysqlNamesAFile(t.key):
		return t, fmt.Errorf("any value would turn it on, as the name of its file; remove it, or set skip-%s", t.name)
	case on && (mysqlNamesAFile(t.key) || isAmong("skip disable enable no ansi ssl")(prefix) || !mysqlServer().MatchString(t.scope)):
		t.values = []string{noValue}
	case on && strings.HasSuffix(t.key, "_mode"): // there, 1 is the second of several
		t.values = []string{"ON"}
	}
	return t, nil
}

// mysqlShortNames has the abbreviations that older stock files use, and that MariaDB still takes.
var mysqlShortNames = map[string]string{
	"key_buffer": "key_buffer_size", "thread_cache": "thread_cache_size", "myisam_recover": "myisam_recover_options", "table_cache": "table_open_cache",
}

func parseMySQL(text string) (all []statement) {
	section := ""
	for _, l := range splitLines(text) {
		if l.isComment("#;") {
			all = l.suggest(all, section, "=")
		} else if match := mysqlInclude().FindStringSubmatch(l.text); match != nil {
			if match[1] != "" {
				match[2] += "/*.cnf"
			}
			all = append(all, statement{section: section, includes: match[2:], start: l.start, end: l.end})
		} else if match := iniSection().FindStringSubmatch(l.text); match != nil {
			section = strings.TrimSpace(match[1])
			all = append(all, l.heading(section))
		} else if match := mysqlLine().FindStringSubmatchIndex(l.text); match != nil {
			st := l.assignment(section, match)
			st.value, _ = unquoteMySQL(st.value)
			all = append(all, st)
		}
	}
	return all
}

func unquoteMySQL(spelt string) (string, bool) {
	inner := withoutQuotes(spelt)
	if !strings.Contains(inner, `\`) {
		return inner, inner != spelt
	}
	escapes := strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\r`, "\r", `\b`, "\b", `\s`, " ", `\"`, `"`, `\'`, "'", `\\`, `\`)
	return escapes.Replace(inner), inner != spelt
}

func spellMySQL(value string, old statement) (string, error) {
	isQuoted := withoutQuotes(old.spelt) != old.spelt
	if value == noValue || (!isQuoted && value != "" && value == strings.TrimSpace(value) && !strings.ContainsAny(value, "#\"'\\\n")) {
		return value, nil
	}
	quote := `"`
	if isQuoted {
		quote = old.spelt[:1]
	}
	return quote + strings.NewReplacer(`\`, `\\`, quote, `\`+quote, "\n", `\n`).Replace(value) + quote, nil
}

// meanMySQL knows that skip-NAME, disable-NAME and enable-NAME all govern NAME.
func meanMySQL(scope, key, value string) (subject, meaning string) {
	if mysqlServer().MatchString(scope) {
		scope = "mysqld"
	}
	meaning = meanBool(value)
	if strings.Contains(key, "password") {
		meaning = value
	} else if value == noValue {
		meaning = "on"
	} else if match := mysqlSize().FindStringSubmatch(value); match != nil {
		bytes, _ := new(big.Int).SetString(match[1], 10) // the pattern has checked it
		meaning = bytes.Lsh(bytes, uint(10+10*strings.Index("KMGT", strings.ToUpper(match[2])))).String()
	}
	switch prefix, governed, _ := strings.Cut(key, "_"); prefix {
	case "skip", "disable":
		return scope + "\n" + governed, negate(meaning)
	case "enable":
		key = governed
	}
	return scope + "\n" + cmp.Or(mysqlShortNames[key], key), meaning
}
