package states

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// The choice among programs that share a name, through update-alternatives.
//
// The choice is set by hand, so no package overrules it.
//
//	alternative "pager" {
//	  path = "/bin/more"
//	}
type alternative struct {
	// The name of the group, such as `"editor"`.
	Name string `arg:"name,label"`
	// With `"absent"`, `path` is taken out of the group.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The program to choose.
	Path string `arg:"path,required,early,path"`
	// The group's link, such as `"/usr/bin/editor"`. Only a new group needs this.
	Link string `arg:"link,path"`
	// The priority to list `path` with. Without this, one that is listed keeps its own, and a new one gets 50.
	Priority *int `arg:"priority"`
}

var _ interface {
	resource.Validator
	resource.Related
} = (*alternative)(nil)

func (a *alternative) Validate(resource.Known) error {
	return errors.Join(fileStem(a.Name, ".+"), plainText("path", a.Path, ""), plainText("link", a.Link, ""))
}

func (a *alternative) Relations(resource.Known) resource.Relations {
	thing := resource.Alternative.Named(a.Name)
	if a.Ensure == absent {
		thing.Path = a.Path
	}
	return resource.Relations{
		Claims: []resource.Claim{{Thing: thing}}, Removal: a.Ensure == absent,
		Needs: []resource.Need{{Thing: resource.Path.Named(a.Path), Why: "the program"}},
	}
}

func (a *alternative) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	// Debian's and Red Hat's records both have the mode, the link, and each path with its priority under it.
	debian, errDebian := readText(h, "/var/lib/dpkg/alternatives/"+a.Name)
	redhat, errRedhat := readText(h, "/var/lib/alternatives/"+a.Name)
	chosen, err := h.Stat("/etc/alternatives/" + a.Name)
	s := steps{err: errors.Join(errDebian, errRedhat, err)}
	record := strings.Split(cmp.Or(debian, redhat)+"\n\n", "\n")
	mode := record[0]
	link := record[1]
	priority := ""
	if i := slices.Index(record[2:], a.Path); i >= 0 {
		priority = record[i+3][strings.LastIndexByte(record[i+3], '@')+1:]
	}
	if a.Ensure == absent {
		if priority != "" {
			s.then(toolChange("remove "+a.Path, "update-alternatives", "--remove", a.Name, a.Path))
		}
		return s.result()
	}

	wantLink := cmp.Or(a.Link, link)
	wantPriority := cmp.Or(priority, "50")
	if a.Priority != nil {
		wantPriority = strconv.Itoa(*a.Priority)
	}
	if wantLink != link || wantPriority != priority {
		change := toolChange("list "+a.Path+" with priority "+wantPriority, "update-alternatives", "--install", wantLink, a.Name, a.Path, wantPriority)
		if found, _ := h.Exists(a.Path); !found { // the tool would say why it cannot look
			change.Missing = append(change.Missing, resource.Requirement{Thing: resource.Path.Named(a.Path), Problem: a.Path + " does not exist"})
		}
		if wantLink == "" {
			change.Missing = append(change.Missing, resource.Requirement{Thing: resource.Kind("the group").Named(a.Name), Problem: "there is no group " + a.Name + " yet, so link is required"})
		}
		s.then(change)
	}
	if chosen.Target != a.Path || mode != "manual" {
		s.then(toolChange("choose "+a.Path+" (was "+cmp.Or(chosen.Target, "none")+")", "update-alternatives", "--set", a.Name, a.Path))
	}
	return s.result()
}
