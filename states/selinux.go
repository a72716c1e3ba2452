package states

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// selinuxRule is what the SELinux types offer, and every service comes after.
var selinuxRule = resource.Kind("SELinux rule").Named("")

// selinuxPackages are those that bring a policy and its tools, on the various distributions.
var selinuxPackages = []string{"policycoreutils", "policycoreutils-python-utils", "selinux-policy-default", "selinux-policy-targeted"}

func selinuxRelations(ensure string, claimed resource.Thing) resource.Relations {
	r := resource.Relations{Claims: []resource.Claim{{Thing: claimed}}, Needs: packageNeed(selinuxPackages...), Removal: ensure == absent}
	if ensure != absent {
		r.Offers = []resource.Thing{selinuxRule}
	}
	return r
}

var selinuxName = lazy.Regexp(`^[A-Za-z][\w.]*$`)

func checkSELinuxName(arg, name string) error {
	if name != "" && !selinuxName().MatchString(name) {
		return resource.BadArg(arg, "it must be a name of the policy's, which has only letters, digits and _")
	}
	return nil
}

// localSELinux returns the lines of one of the files in which semanage keeps what was changed on this machine.
func localSELinux(h *host.Reader, name string) ([]string, error) {
	policy := h.SELinux().Policy
	current, err := readText(h, "/var/lib/selinux/"+policy+"/active/"+name)
	if err != nil {
		return nil, err
	}
	older, err := readText(h, "/etc/selinux/"+policy+"/active/"+name)
	return strings.Split(cmp.Or(current, older), "\n"), err
}

// policyChange is a change that one of SELinux's tools makes. Where the policy is not running, it is only stored.
func policyChange(h *host.Reader, summary, packageName string, argv ...string) resource.Change {
	isLive := h.SELinux().Mode != "disabled" && !h.IsImage()
	if !isLive {
		argv = append([]string{argv[0], argv[1], "-N"}, argv[2:]...)
	}
	change := toolChange(summary, argv...)
	change.Missing = missingProgram(h, argv[0], packageName)
	if h.SELinux().Policy == "" {
		change.Missing = []resource.Requirement{missingPath("/etc/selinux/config",
			`this machine has no SELinux policy; to pass over such machines, write when = fact.selinux != "disabled"`)}
	}
	return change
}

// semanageSet adds a rule. semanage wants to be told to modify one that the policy has already.
func semanageSet(h *host.Reader, summary, object string, args ...string) resource.Change {
	with := func(verb string) resource.Change {
		return policyChange(h, summary, "policycoreutils-python-utils", append([]string{"semanage", object, verb}, args...)...)
	}
	change := with("--add")
	add := change.Apply
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		err := add(ctx, w)
		if err != nil && strings.Contains(err.Error(), "already defined") {
			return with("--modify").Apply(ctx, w)
		}
		return err
	}
	return change
}

func semanageDelete(h *host.Reader, summary, object string, args ...string) resource.Change {
	return policyChange(h, summary, "policycoreutils-python-utils", append([]string{"semanage", object, "--delete"}, args...)...)
}

// planRelabel plans the labels of paths that exist.
func planRelabel(ctx context.Context, h *host.Reader, search host.LabelSearch) ([]resource.Change, error) {
	found, err := h.Mislabelled(ctx, search)
	if err != nil || found == nil {
		return nil, err
	}
	first := found[0]
	change := relabelling(search)
	change.Summary = fmt.Sprintf("relabel %s from %s to %s", first.Path, cmp.Or(host.LabelType(first.Have), "nothing"), host.LabelType(first.Want))
	if len(found) > 1 {
		change.Summary += fmt.Sprintf(", and %d more", len(found)-1)
	}
	return []resource.Change{change}, nil
}

func relabelling(search host.LabelSearch) resource.Change {
	return resource.Change{
		Summary: "relabel what is there", Apply: func(ctx context.Context, w *host.Writer) error { return w.Relabel(ctx, search) },
	}
}
