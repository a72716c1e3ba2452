package job

import (
	"trueup/internal/diag"
	"trueup/internal/review"
)

// faults gathers the errors of many hosts' checks, so that each is said once, with the hosts that it is for.
type faults struct {
	all   []*fault
	index map[faultKey]*fault
}

type faultKey struct {
	place           diag.Place
	summary, detail string
}

type fault struct {
	diag.Diagnostic
	hosts []string
	// isSupposed means that it is in a block which only some facts turn on.
	isSupposed bool
}

func (f *faults) add(diags []diag.Diagnostic, hosts []*checkedHost) { f.note(diags, hosts, false) }

// addSupposed is add for what lookAhead finds. It leaves a fault that is certain for some host as it is.
func (f *faults) addSupposed(diags []diag.Diagnostic, hosts []*checkedHost) {
	f.note(diags, hosts, true)
}

func (f *faults) note(diags []diag.Diagnostic, hosts []*checkedHost, isSupposed bool) {
	if f.index == nil {
		f.index = map[faultKey]*fault{}
	}
	for _, d := range diags {
		if d.Severity != diag.Error { // each host reports its own warnings
			continue
		}
		key := faultKey{place: d.Place, summary: d.Summary, detail: d.Detail}
		if f.index[key] == nil {
			f.index[key] = &fault{Diagnostic: d, isSupposed: isSupposed}
			f.all = append(f.all, f.index[key])
		}
		for _, h := range hosts {
			if found := f.index[key]; found.isSupposed == isSupposed && h.label != "" {
				found.hosts = append(found.hosts, h.label)
			}
		}
	}
}

func (f *faults) diagnostics() (diags []diag.Diagnostic) {
	for _, found := range f.all {
		d := found.Diagnostic
		switch {
		case found.isSupposed && found.hosts != nil:
			d.Detail += "\nThis is for " + review.Some(found.hosts) + ", with facts that turn this block on."
		case found.isSupposed:
			d.Detail += "\nThis is for a machine with facts that turn this block on."
		case found.hosts != nil:
			d.Detail += "\nThis is for " + review.Some(found.hosts) + "."
		}
		diags = append(diags, d)
	}
	return diags
}
