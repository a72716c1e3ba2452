package states

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// The choice among programs that share a name, through update-alternatives.
//
// The choice is set in manual mode, so no package overrules it. The links that follow the choice, such as its manual page, stay.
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
	Priority *resource.Signed `arg:"priority"`
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Implier
} = (*alternative)(nil)

func (a *alternative) Validate(resource.Known) error {
	return errors.Join(fileStem(a.Name, ".+"), plainText("path", a.Path, ""), plainText("link", a.Link, ""))
}

func (a *alternative) Relations(resource.Known) resource.Relations {
	group := resource.Alternative.Named(a.Name)
	r := resource.Relations{Needs: []resource.Need{{Thing: resource.Path.Named(a.Path), Why: "the program"}}, Removal: a.Ensure == absent}
	if a.Ensure == absent {
		r.Claims = []resource.Claim{{Thing: group.In(a.Path)}}
		r.Bans = []resource.Ban{{Of: group, Covers: among(a.Path), Remedy: "Choose another program, or keep this one."}}
	} else {
		r.Claims = []resource.Claim{{Thing: group}}
		r.Wants = []resource.Part{{Of: group, Name: a.Path}}
	}
	return r
}

func (a *alternative) Manages(_ context.Context, h *host.Reader) []resource.Managed {
	have, _ := a.inspect(h)
	if link := cmp.Or(a.Link, have.link); link != "" && a.Ensure == present {
		return wholly(link, "/etc/alternatives/"+a.Name)
	}
	return nil
}

func (a *alternative) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := a.inspect(h)
	if err != nil {
		return nil, err
	}
	if a.Ensure == absent {
		if have.priority == "" {
			return nil, nil
		}
		return []resource.Change{toolChange("remove "+a.Path, "update-alternatives", "--remove", a.Name, have.path)}, nil
	}

	var changes []resource.Change
	link := cmp.Or(a.Link, have.link)
	priority := cmp.Or(have.priority, "50")
	if a.Priority != nil {
		priority = strconv.Itoa(int(*a.Priority))
	}
	if link != have.link || priority != have.priority {
		changes = append(changes, a.planListing(h, link, priority, have))
	}
	if have.chosen != have.path || have.mode != "manual" {
		summary := "choose " + a.Path + " (was " + cmp.Or(have.chosen, "none") + ")"
		changes = append(changes, toolChange(summary, "update-alternatives", "--set", a.Name, have.path))
	}
	return changes, nil
}

// alternativeGroup is what the machine has recorded of a group. All is empty if there is no such group.
type alternativeGroup struct {
	mode, link, chosen string
	// path is the declared one, as the group spells it.
	path string
	// priority is that of the declared path, or "" if the group does not list it.
	priority string
	// options list the path again as it is: with its followers, and on Red Hat its family and init script.
	options []string
}

func (a *alternative) inspect(h *host.Reader) (alternativeGroup, error) {
	debian, errDebian := readText(h, "/var/lib/dpkg/alternatives/"+a.Name)
	redhat, errRedhat := readText(h, "/var/lib/alternatives/"+a.Name)
	chosen, errChosen := h.Stat("/etc/alternatives/" + a.Name)
	if err := errors.Join(errDebian, errRedhat, errChosen); err != nil {
		return alternativeGroup{}, err
	}
	// With /bin a link to /usr/bin, the group may list the same program under the other name.
	place := func(path string) string {
		dir, _ := h.RealDir(filepath.Dir(path)) // one that is missing is like no other
		return filepath.Join(cmp.Or(dir, filepath.Dir(path)), filepath.Base(path))
	}
	group := parseAlternative(cmp.Or(debian, redhat), func(path string) bool { return path == a.Path })
	if group.path == "" {
		group = parseAlternative(cmp.Or(debian, redhat), func(path string) bool { return filepath.IsAbs(path) && place(path) == place(a.Path) })
	}
	group.path = cmp.Or(group.path, a.Path)
	group.chosen = chosen.Target
	return group, nil
}

// parseAlternative reads a record: the mode, the link, a name and a link for each follower, and a blank line.
// Then come each path, its priority, and its file for each follower, which may be blank.
func parseAlternative(text string, isWanted func(path string) bool) alternativeGroup {
	record := strings.Split(text+"\n\n\n", "\n")
	group := alternativeGroup{mode: record[0], link: record[1]}
	followers := record[2:][:slices.Index(record[2:], "")]
	for entry := range slices.Chunk(record[len(followers)+3:], 2+len(followers)/2) {
		if !isWanted(entry[0]) || len(entry) < 2+len(followers)/2 {
			continue
		}
		group.path = entry[0]
		rest := entry[1] // Red Hat's may be "@family@priority script"
		if family, after, found := strings.Cut(strings.TrimPrefix(rest, "@"), "@"); found {
			group.options = append(group.options, "--family", family)
			rest = after
		}
		priority, script, hasScript := strings.Cut(rest, " ")
		group.priority = priority
		if hasScript {
			group.options = append(group.options, "--initscript", script)
		}
		for i, file := range entry[2:] {
			if file != "" {
				group.options = append(group.options, "--slave", followers[2*i+1], followers[2*i], file)
			}
		}
	}
	return group
}

// planListing adds the path to the group, or changes its link or priority.
func (a *alternative) planListing(h *host.Reader, link, priority string, have alternativeGroup) resource.Change {
	argv := append([]string{"update-alternatives", "--install", link, a.Name, have.path, priority}, have.options...)
	change := toolChange("list "+a.Path+" with priority "+priority, argv...)
	if found, _ := h.Exists(a.Path); !found { // a path that cannot be seen counts as missing
		change.Missing = append(change.Missing, missingPath(a.Path, a.Path+" does not exist"))
	}
	if link == "" {
		change.Missing = append(change.Missing, resource.Requirement{
			Thing:   resource.Kind("the group").Named(a.Name),
			Problem: "there is no group " + a.Name + " yet, so link is required",
		})
	}
	return change
}
