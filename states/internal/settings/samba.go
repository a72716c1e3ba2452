package settings

import (
	"errors"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// plainLine is a name, an = and a value that runs to the end of the line, as Samba and systemd have it.
var plainLine = lazy.Regexp(`^\s*([^=\s][^=]*?)\s*=[ \t]*(.*?)\s*$`)

// sambaSynonyms maps a parameter's other names to its own, without their spaces. One with ! is its opposite.
var sambaSynonyms = map[string]string{
	"writeable": "!readonly", "writable": "!readonly", "writeok": "!readonly",
	"browsable": "browseable", "public": "guestok", "onlyguest": "guestonly", "directory": "path", "printok": "printable",
	"createmode": "createmask", "directorymode": "directorymask", "allowhosts": "hostsallow", "denyhosts": "hostsdeny",
	"group": "forcegroup", "exec": "preexec", "printer": "printername", "vfsobject": "vfsobjects", "debuglevel": "loglevel",
	"minprotocol": "serverminprotocol", "maxprotocol": "servermaxprotocol", "protocol": "servermaxprotocol",
	"smbencrypt": "serversmbencrypt", "printcap": "printcapname", "preferedmaster": "preferredmaster",
	"casesignames": "casesensitive", "lockdir": "lockdirectory", "default": "defaultservice", "preload": "autoservices",
	"root": "rootdirectory", "rootdir": "rootdirectory", "debugtimestamp": "timestamplogs",
}

func sambaDialect() dialect {
	d := plainDialect("Samba", parseSamba)
	d.foldName = foldSamba
	d.foldSection = func(section string) string {
		if folded := foldSamba(section); folded != "" && folded != "globals" {
			return folded
		}
		return "global"
	}
	d.locate = func(s Setting, all []statement) (section, name string, err error) {
		section, name, err = locateInSection(s, all)
		isShare := slices.ContainsFunc(all, func(st statement) bool { return st.role == heading && st.scope == foldSamba(name) })
		if section == "" && (s.Value != nil || !isShare) {
			section = "global"
		}
		return section, name, err
	}
	d.mean = meanSamba
	d.spell = func(value string, old statement) (string, error) {
		if strings.Contains(value, "  ") || strings.Contains(value, "\t") {
			return "", errors.New("a tab or several spaces in a row would be read as one space")
		}
		return spellPlainly(value, old)
	}
	d.separator = " = "
	d.yes = "yes"
	d.no = "no"
	d.leaksSection = true
	d.removesSynonyms = true
	d.repeats = isAmong("include")
	d.wordsOf = func(key string) wording {
		return wording{separator: spaceOrComma, startsEmpty: isAmong("adminusers hostsdeny invalidusers readlist vfsobjects writelist")(key)}
	}
	return d
}

func foldSamba(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), "")) }

func parseSamba(text string) []statement {
	all := parseContinued(text, "", false)
	for i, st := range all {
		all[i].value = strings.Join(strings.Fields(st.value), " ")
		if st.role == assignment && foldSamba(st.name) == "include" {
			all[i].includes = []string{}
			if strings.HasPrefix(st.value, "/") && !strings.Contains(st.value, "%") { // others depend on the client
				all[i].includes = []string{st.value}
			}
		}
	}
	return all
}

func meanSamba(scope, key, value string) (subject, meaning string) {
	meaning = meanBool(value)
	if own, isSynonym := sambaSynonyms[key]; isSynonym {
		key = strings.TrimPrefix(own, "!")
		if key != own {
			meaning = negate(meaning)
		}
	}
	return scope + "\n" + key, meaning
}

// parseContinued reads sections and keys, where a line that ends in a backslash goes on in the next.
// joint takes the backslash's place.
func parseContinued(text, joint string, skipsComments bool) (all []statement) {
	section := ""
	isOpen := false
	for _, l := range splitLines(text) {
		last := len(all) - 1
		switch {
		case l.isComment("#;") && !isOpen:
			all = l.suggest(all, section, "=")
			continue
		case l.isComment("#;") && skipsComments:
			continue
		case isOpen && l.isBlank():
			all[last].end = l.end
		case isOpen:
			all[last].value += strings.TrimSpace(l.text)
			all[last].runOn(text, l)
		default:
			if match := iniSection().FindStringSubmatch(l.text); match != nil {
				section = strings.TrimSpace(match[1])
				all = append(all, l.heading(section))
				continue
			}
			match := plainLine().FindStringSubmatchIndex(l.text)
			if match == nil {
				continue
			}
			all = append(all, l.assignment(section, match))
		}
		st := &all[len(all)-1]
		backslashes := len(l.text) - len(strings.TrimRight(l.text, `\`))
		isOpen = backslashes%2 == 1
		st.open = isOpen
		if isOpen {
			st.value = strings.TrimSuffix(st.value, `\`)
			if !strings.HasSuffix(st.value, " ") {
				st.value += joint
			}
		} else {
			st.value = strings.TrimSpace(st.value)
		}
	}
	return all
}
