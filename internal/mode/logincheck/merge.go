package logincheck

import (
	"slices"
	"strconv"
	"strings"
)

// grant is what a rule says of one name.
type grant struct{ terms, name string }

// merger takes back the changes to the files of one grammar, but lets nobody else in again whom the run has shut out.
type merger struct {
	grammar
	login login
	// aliases are sudo's names for lists that had the login's user.
	aliases []string
	// granted has what the rules of all those files say after the run, and used has their terms.
	granted map[grant]bool
	used    map[string]bool
	// hadTerms has the terms of the rules from before the run.
	hadTerms map[string]bool
	// revokesUs reports whether sshd would refuse the login for a file of revoked keys.
	revokesUs func(path string) bool
	// suspectsAll means that even the rules about others may be what keeps the login out, as by a syntax error.
	suspectsAll bool
}

// newMerger takes the texts of all the files that are read together, from before the run and from after it.
func newMerger(name grammarName, l login, before, after []string) *merger {
	m := &merger{grammar: grammarOf(name), login: l, used: map[string]bool{}}
	m.granted = grantsOf(m.rules(after...))
	for g := range m.granted {
		m.used[g.terms] = true
	}
	earlier := m.rules(before...)
	m.hadTerms = map[string]bool{}
	for _, r := range earlier {
		m.hadTerms[r.terms] = true
	}
	for known := -1; known < len(m.aliases); {
		known = len(m.aliases)
		for _, r := range earlier {
			if alias, isAlias := strings.CutPrefix(r.terms, aliasTerms); isAlias && m.namesUs(r) && !slices.Contains(m.aliases, alias) {
				m.aliases = append(m.aliases, alias)
			}
		}
	}
	return m
}

func (m *merger) rules(texts ...string) (all []*rule) {
	for _, text := range texts {
		for _, line := range m.split(text) {
			if r := m.parse(line); r != nil {
				all = append(all, r)
			}
		}
	}
	return all
}

func grantsOf(rules []*rule) map[grant]bool {
	grants := map[grant]bool{}
	for _, r := range rules {
		for _, name := range r.names {
			grants[grant{r.terms, name}] = true
		}
	}
	return grants
}

// isUs reports whether a name in a rule may stand for the login.
func (m *merger) isUs(r *rule, name string) bool {
	name = strings.Trim(name, `"()!`)
	user := m.login.User
	switch {
	case m.isList && m.login.owns(name):
		return true
	case r.terms == revokedTerms:
		return m.revokesUs(name)
	case m.isList && r.terms != "": // the options of a key
		return name == user.Name
	case strings.HasSuffix(r.terms, "groups"):
		return matchesAny(name, m.login.Groups)
	case strings.HasSuffix(r.terms, "users"):
		name, _, _ = strings.Cut(name, "@")
		return matchesAny(name, []string{user.Name})
	case strings.HasPrefix(name, "+") || strings.HasPrefix(name, "@") || strings.HasPrefix(name, "%#"): // netgroups and numbers are not looked up
		return true
	}
	own := []string{user.Name, "ALL", "#" + strconv.Itoa(user.UID)}
	return slices.Contains(own, name) || slices.Contains(m.aliases, name) || slices.Contains(m.login.Groups, strings.TrimPrefix(name, "%"))
}

func (m *merger) namesUs(r *rule) bool {
	return slices.ContainsFunc(r.names, func(name string) bool { return m.isUs(r, name) })
}

// surelyNamesUs does not count a name that holds only from some addresses.
func (m *merger) surelyNamesUs(r *rule) bool {
	return slices.ContainsFunc(r.names, func(name string) bool { return !strings.ContainsAny(name, "@!") && m.isUs(r, name) })
}

// merge returns what a file is to hold, given what it held before the run and after it.
func (m *merger) merge(before, after string) string {
	was := m.split(before)
	is := m.split(after)
	added := without(is, was)
	removed := without(was, is)
	concernsUs := slices.ContainsFunc(removed, func(line string) bool { return m.concernsUs(line, false) }) ||
		slices.ContainsFunc(added, func(line string) bool { return m.concernsUs(line, true) })
	if !concernsUs && (!m.suspectsAll || after == "") {
		return after
	}
	var restored, kept []string
	granted := m.granted
	if m.isList { // what another such file lists is for another account, or another purpose
		granted = grantsOf(m.rules(after))
	}
	for _, line := range was {
		restored = append(restored, m.withoutRevoked(line, granted))
	}
	earlier := m.rules(before)
	for _, line := range added {
		kept = append(kept, m.whatStays(line, earlier))
	}
	if m.lastWins || m.isList {
		return joinLines(slices.Concat(restored, kept))
	}
	return joinLines(slices.Concat(kept, restored))
}

// without returns the lines that are not among some others.
func without(lines, others []string) []string {
	isOther := map[string]bool{}
	for _, line := range others {
		isOther[strings.TrimSpace(line)] = true
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return isOther[strings.TrimSpace(line)] })
}

// joinLines ends each line but the last, and leaves out the empty strings.
func joinLines(lines []string) string {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	for i, line := range lines {
		if i+1 < len(lines) && !strings.HasSuffix(line, "\n") {
			lines[i] += "\n"
		}
	}
	return strings.Join(lines, "")
}

func (m *merger) concernsUs(line string, isAdded bool) bool {
	r := m.parse(line)
	if r == nil {
		return !m.isAside(line)
	}
	return m.namesUs(r) || (r.excludes && isAdded)
}

// withoutRevoked returns a line from before the run without the other people whom the run has taken off it.
func (m *merger) withoutRevoked(line string, granted map[grant]bool) string {
	r := m.parse(line)
	if r == nil || r.denies || (r.excludes && !m.used[r.terms]) {
		return line
	}
	return r.narrowed(line, func(name string) bool {
		return m.isUs(r, name) || strings.HasPrefix(name, "!") || granted[grant{r.terms, name}]
	})
}

// whatStays returns the part of a line which the run has added that cannot be what keeps the login out, and must not be lost.
func (m *merger) whatStays(line string, earlier []*rule) string {
	r := m.parse(line)
	if r != nil && r.excludes && !m.hadTerms[r.terms] && m.surelyNamesUs(r) { // a first list revokes all whom it leaves out
		return line
	}
	if r == nil || (!r.denies && !m.isList) || m.suspectsAll {
		return ""
	}
	return r.narrowed(line, func(name string) bool {
		wasListed := func(isAlike bool) bool {
			return slices.ContainsFunc(earlier, func(o *rule) bool { return slices.Contains(o.names, name) && (!isAlike || o.terms == r.terms) })
		}
		if m.isUs(r, name) {
			return !r.denies && !wasListed(false)
		}
		return !wasListed(true)
	})
}

// narrowed returns the rule's line with only some of its names, or "" if none is left.
func (r *rule) narrowed(line string, keeps func(name string) bool) string {
	names := slices.DeleteFunc(slices.Clone(r.names), func(name string) bool { return !keeps(name) })
	switch len(names) {
	case len(r.names):
		return line
	case 0:
		return ""
	}
	return r.head + strings.Join(names, r.separator) + r.tail
}
