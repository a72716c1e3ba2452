package report

import (
	"fmt"
	"slices"
	"strings"

	"trueup/internal/event"
)

// orphans lists what is no longer declared, with one paragraph for each fate and reason, and a line for each block.
func (s Style) orphans(report *event.Report) string {
	type paragraph struct {
		fate   event.Fate
		reason string
	}
	var order []paragraph
	members := map[paragraph][]event.Orphan{}
	for _, orphan := range report.Orphans {
		p := paragraph{fate: orphan.Fate, reason: orphan.Reason}
		if members[p] == nil {
			order = append(order, p)
		}
		members[p] = append(members[p], orphan)
	}
	var out strings.Builder
	for _, p := range order {
		verdict := "pruned"
		switch p.fate {
		case event.Pruned:
			if report.Command == "plan" {
				verdict = "to be pruned"
			}
		case event.Stays:
			verdict = "stays for now (" + p.reason + ")"
		case event.Left:
			verdict = "left for good (" + p.reason + ")"
		}
		fmt.Fprintf(&out, "%s %s\n%s", s.label(yellow, "No longer declared:"), Printable(verdict), byBlock(members[p]))
	}
	return out.String()
}

func byBlock(orphans []event.Orphan) string {
	const maxNamed = 10
	var addresses []string
	things := map[string][]string{}
	for _, orphan := range orphans {
		if things[orphan.Address] == nil {
			addresses = append(addresses, orphan.Address)
		}
		things[orphan.Address] = append(things[orphan.Address], strings.TrimPrefix(orphan.Thing, "path "))
	}
	var out strings.Builder
	for _, address := range addresses {
		names := things[address]
		if more := len(names) - maxNamed; more > 0 {
			names = append(slices.Clone(names[:maxNamed]), fmt.Sprintf("%d more", more))
		}
		out.WriteString("  " + Printable(address+": "+strings.Join(names, ", ")) + "\n")
	}
	return out.String()
}
