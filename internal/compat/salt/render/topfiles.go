package render

import (
	"cmp"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// TopEntry is a name that the top files have for the minion.
type TopEntry struct {
	Environment string
	Name        *yaml11.Node
}

// section is what a top file has for one environment. home is the environment that the file is in.
type section struct {
	home, environment string
	targets           []yaml11.Pair
}

// Top returns the entries of the top files that are for this minion, and whether there is such a file.
func (m *Minion) Top() (entries []TopEntry, found bool) {
	var sections []section
	var homes []string
	for _, home := range m.topEnvironments() {
		name := NameOf(strings.TrimPrefix(cmp.Or(m.textOption("state_top"), "top.sls"), "salt://"))
		if m.Roots.In(home).Find(name) != "" {
			homes = append(homes, home)
			sections = append(sections, m.readTop(SLS{Name: "top", File: name, Environment: home}, map[SLS]bool{})...)
		}
	}
	for _, s := range m.mergeSections(sections, homes) {
		for _, target := range s.targets {
			entries = append(entries, m.targeted(s.environment, target)...)
		}
	}
	return entries, homes != nil
}

// topEnvironments names the environments whose top files are read.
func (m *Minion) topEnvironments() []string {
	switch {
	case m.only != "":
		return []string{m.only}
	case m.isForPillar:
	case m.textOption("state_top_saltenv") != "":
		return []string{m.textOption("state_top_saltenv")}
	case jinja.Truth(m.option("env_order")):
		return jinja.Texts(listOf(m.option("env_order")))
	}
	return m.Roots.environments()
}

// readTop returns the sections of a top file, and then of those that it includes.
func (m *Minion) readTop(file SLS, seen map[SLS]bool) (sections []section) {
	seen[file] = true
	top := m.Render(file, nil)
	for _, pair := range top.Entries() {
		if pair.Key.Text != "include" {
			sections = append(sections, section{home: file.Environment, environment: pair.Key.Text, targets: pair.Value.Entries()})
		}
	}
	for _, name := range top.Get("include").Strs() {
		for _, included := range m.Roots.In(file.Environment).Expand(name, SLS{}) {
			if !seen[included] {
				sections = append(sections, m.readTop(included, seen)...)
			}
		}
	}
	return sections
}

// mergeSections returns one section for each environment, as top_file_merging_strategy has it. homes have a top file.
func (m *Minion) mergeSections(sections []section, homes []string) (merged []section) {
	strategy := m.textOption("top_file_merging_strategy")
	for _, s := range sections {
		isInBase := slices.ContainsFunc(sections, func(other section) bool { return other.home == Base && other.environment == s.environment })
		counts := s.home == Base || (s.home == s.environment && !isInBase)
		switch {
		case m.only != "":
			counts = s.environment == m.only
		case m.isForPillar || strategy == "merge_all":
			counts = true
		case strategy == "same":
			counts = s.home == s.environment || (!slices.Contains(homes, s.environment) && s.home == cmp.Or(m.textOption("default_top"), Base))
		}
		if !counts {
			continue
		}
		i := slices.IndexFunc(merged, func(other section) bool { return other.environment == s.environment })
		if i < 0 {
			i = len(merged)
			merged = append(merged, section{environment: s.environment})
		}
		merged[i].add(s.targets, strategy == "merge_all" && !m.isForPillar)
	}
	for _, s := range merged {
		if m.isForPillar {
			slices.SortStableFunc(s.targets, func(a, b yaml11.Pair) int { return cmp.Compare(orderOf(a), orderOf(b)) })
		}
	}
	return merged
}

// add adds targets. One that is there already is replaced, or with extend gets the further items.
func (s *section) add(targets []yaml11.Pair, extend bool) {
	for _, target := range targets {
		i := slices.IndexFunc(s.targets, func(other yaml11.Pair) bool { return other.Key.Text == target.Key.Text })
		if i < 0 {
			s.targets = append(s.targets, target)
			continue
		}
		both := target.Value.Like(yaml11.List, "")
		if extend {
			both.Items = s.targets[i].Value.List()
		}
		both.Items = slices.Concat(both.Items, target.Value.List())
		s.targets[i].Value = both
	}
}

func orderOf(target yaml11.Pair) (order int) {
	for _, item := range target.Value.List() {
		if item.Is(yaml11.Map) {
			order = item.Get("order").Number(order)
		}
	}
	return order
}

// targeted returns the names that stand below a target of a top file, if that matches the minion.
func (m *Minion) targeted(environment string, target yaml11.Pair) (entries []TopEntry) {
	kind := "compound"
	ignoreMissing := false
	for _, item := range target.Value.List() {
		if !item.Is(yaml11.Map) {
			entries = append(entries, TopEntry{Environment: environment, Name: item})
		}
		for _, pair := range item.Pairs {
			switch key := pair.Key.Text; {
			case key == "match":
				kind = pair.Value.Str()
			case key == "ignore_missing":
				ignoreMissing = pair.Value.Flag(false)
			case key == "subfilter":
				for _, inner := range pair.Value.Entries() {
					entries = append(entries, m.targeted(environment, inner)...)
				}
			case !m.isForPillar && slices.Contains(m.Roots.environments(), key):
				entries = append(entries, TopEntry{Environment: key, Name: pair.Value})
			}
		}
	}
	var matches bool
	if err := jinja.Try(func() { matches = m.Match(kind, target.Key.Text, m.ID()) }); err != nil {
		m.Add(diag.Error, target.Key.Place, "Invalid target", err.Error()+".")
	}
	return slices.DeleteFunc(entries, func(e TopEntry) bool {
		return !matches || (ignoreMissing && m.Roots.In(e.Environment).Expand(e.Name.Str(), SLS{}) == nil)
	})
}
