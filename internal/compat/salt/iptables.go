package salt

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
)

var iptablesFunctions = stateFunctions{
	"iptables.append":        (*state).iptablesRules,
	"iptables.insert":        (*state).iptablesRules,
	"iptables.delete":        (*state).iptablesRules,
	"iptables.chain_present": (*state).iptablesChain,
	"iptables.chain_absent":  (*state).iptablesChain,
	"iptables.set_policy":    (*state).iptablesPolicy,
	"iptables.flush":         (*state).iptablesFlush,
}

// iptablesTable is one table of one family.
type iptablesTable struct{ program, name string }

func newIptablesTable(family, name string) iptablesTable {
	t := iptablesTable{program: "iptables", name: cmp.Or(name, "filter")}
	if family == "ipv6" {
		t.program = "ip6tables"
	}
	return t
}

func (t iptablesTable) command(words ...string) string {
	return shell(append([]string{t.program, "--wait", "-t", t.name}, words...)...)
}

func (s *state) iptablesTable() iptablesTable {
	return newIptablesTable(s.text("family"), s.text("table"))
}

// addIptables adds a command that runs unless another succeeds.
func (s *state) addIptables(run, unless string) {
	b := s.addNext("command", "rule").Set("run", hcl.Script(run)).Set("live", "true")
	if unless != "" {
		s.skipIf(b, unless)
	}
}

func (s *state) iptablesChain() {
	t := s.iptablesTable()
	isThere := t.command("-S", s.name) + " > /dev/null 2>&1"
	if s.removes() {
		s.addIptables("! "+isThere+" || { "+t.command("-F", s.name)+" && "+t.command("-X", s.name)+"; }", "! "+isThere)
	} else {
		s.addIptables(isThere+" || "+t.command("-N", s.name), isThere)
	}
}

func (s *state) iptablesPolicy() {
	t := s.iptablesTable()
	chain := s.text("chain")
	policy := s.text("policy")
	if chain == "" || policy == "" {
		jinja.Fail("it needs chain and policy")
	}
	save, _ := s.iptablesSave(t, jinja.FromYAML(s.arg("save"), true))
	s.addIptables(joined("&&", t.command("-P", chain, policy), save), t.command("-S", chain)+" | "+shell("grep", "-qxFe", "-P "+chain+" "+policy))
	s.refuseOnly("")
}

func (s *state) iptablesFlush() {
	s.addIptables(s.iptablesTable().command(append([]string{"-F"}, strings.Fields(s.text("chain"))...)...), "")
	s.refuseOnly("")
}

// savedRules has the file that each family of systems loads at boot, for iptables and for ip6tables.
var savedRules = map[string]map[string]string{
	"Debian": {"iptables": "/etc/iptables/rules.v4", "ip6tables": "/etc/iptables/rules.v6"},
	"RedHat": {"iptables": "/etc/sysconfig/iptables", "ip6tables": "/etc/sysconfig/ip6tables"},
	"Arch":   {"iptables": "/etc/iptables/iptables.rules", "ip6tables": "/etc/iptables/ip6tables.rules"},
	"Alpine": {"iptables": "/etc/iptables/rules-save", "ip6tables": "/etc/iptables/rules6-save"},
}

// iptablesSave returns a command that saves all rules, and one that succeeds if they are saved. Both are "" without `save`.
func (s *state) iptablesSave(t iptablesTable, given jinja.Value) (save, isSaved string) {
	if !jinja.Truth(given) {
		return "", ""
	}
	file := savedRules[s.Grain("os_family")][t.program]
	if own, isText := given.(jinja.Str); isText && !strings.EqualFold(string(own), "true") {
		file = string(own)
	}
	if !path.IsAbs(file) {
		jinja.Fail("save must be the absolute path of a file here")
	}
	rules := `printf '%s\n' "$rules"`
	if filters := s.settingValue("iptables.save_filters"); jinja.Truth(filters) {
		rules += " | " + shell("grep", "-Pve", strings.Join(jinja.Texts(filters), "|"))
	}
	read := "rules=$(" + t.program + "-save) && "
	return read + shell("mkdir", "-p", path.Dir(file)) + " && " + rules + " > " + shell(file),
		read + `test "$(` + rules + ` | grep -e ^-A)" = "$(grep -se ^-A ` + shell(file) + `)"`
}

func (s *state) iptablesRules() {
	own := &jinja.Dict{}
	for _, arg := range s.ownArguments() {
		own.Put(arg.Key.Text, jinja.FromYAML(arg.Value.Take(), true))
	}
	rules := own.Get(jinja.Str("rules"))
	if rules == nil {
		rules = jinja.NewList(own)
	}
	for _, rule := range jinja.Items(rules) {
		s.iptablesRule(ruleArguments{(&jinja.Dict{}).Update(jinja.AsDict(rule))})
	}
}

func (s *state) iptablesRule(args ruleArguments) {
	t := newIptablesTable(args.takeText("family"), args.takeText("table"))
	save, isSaved := s.iptablesSave(t, cmp.Or(args.take("save"), jinja.None))
	chain := args.takeText("chain")
	position := args.takeText("position")
	if chain == "" {
		jinja.Fail("it needs chain")
	}
	rule := args.words()
	with := func(option string) string { return t.command(append([]string{option, chain}, rule...)...) }
	isThere := with("-C") + " 2> /dev/null"
	switch {
	case s.function == "delete" && position != "":
		s.addIptables(joined("&&", t.command("-D", chain, position), save), "")
	case rule == nil:
		jinja.Fail("it has no rule")
	case s.function == "delete":
		s.addIptables(joined("&&", "! "+isThere+" || "+with("-D"), save), "! "+isThere)
	case s.function == "insert":
		insert := t.command("-I", chain) + " " + t.position(chain, position) + " " + shell(rule...)
		s.addIptables(joined("&&", isThere+" || "+insert, save), joined("&&", isThere, isSaved))
	default:
		s.addIptables(joined("&&", isThere+" || "+with("-A"), save), joined("&&", isThere, isSaved))
	}
}

// position returns the shell's word for a place in a chain. -1 is before the last rule.
func (t iptablesTable) position(chain, given string) string {
	number, err := strconv.Atoi(given)
	if err != nil || number == 0 {
		jinja.Fail("it needs a position: from 1, or from -1 to count from the end")
	}
	if number > 0 {
		return strconv.Itoa(number)
	}
	return fmt.Sprintf(`"$(n=$(($(%s | grep -ce ^-A) - %d)); echo $((n == 0 ? 1 : n)))"`, t.command("-S", chain), -number-1)
}
