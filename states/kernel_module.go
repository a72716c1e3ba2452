package states

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

const moduleKind resource.Kind = "kernel module"

// A kernel module, now and at every boot.
//
// It is listed in `/etc/modules-load.d/trueup-NAME.conf`, with its options in
// `/etc/modprobe.d/trueup-NAME.conf`. One that is built into the kernel counts as loaded.
//
//	kernel_module "overlay" {}
type kernelModule struct {
	// The module's own name, not an alias. `-` and `_` are the same.
	Name string `arg:"name,label"`
	// With `"absent"`, it is unloaded, and no longer loaded at boot.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its parameters. They take effect when it is next loaded; a loaded module is not reloaded.
	Options map[string]string `arg:"options,public"`
	// Whether it is also loaded at boot.
	Persist bool `arg:"persist" default:"true"`
	// With `"absent"`, also keep anything else from loading it.
	Blacklist bool `arg:"blacklist" default:"false"`

	resource.Secrecy
}

var _ interface {
	resource.Validator
	resource.Related
} = (*kernelModule)(nil)

func (k *kernelModule) Validate(resource.Known) error {
	errs := []error{fileStem(k.Name, "")}
	for name, value := range k.Options {
		if fileStem(name, ".") != nil {
			errs = append(errs, resource.BadArg("options", "%q is not a parameter's name", name))
		}
		errs = append(errs, plainText("options", value, `"\`))
	}
	if k.Blacklist && k.Ensure != absent {
		errs = append(errs, resource.BadArg("blacklist", `it needs ensure = "absent"`))
	}
	return errors.Join(errs...)
}

func (k *kernelModule) Relations(resource.Known) resource.Relations {
	load, options := k.files()
	r := ownedRelations(k.Ensure, load, options)
	r.Offers = []resource.Thing{moduleKind.Named(k.name())}
	r.Needs = packageNeed("kmod")
	return r
}

func (k *kernelModule) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	loaded, builtIn, err := k.state(h)
	if err != nil {
		return nil, err
	}
	var config string
	if k.Blacklist {
		config = "blacklist " + k.name() + "\ninstall " + k.name() + " /bin/false\n"
	} else if k.Ensure == present {
		for _, name := range slices.Sorted(maps.Keys(k.Options)) {
			value := k.Options[name]
			if strings.ContainsAny(value, " \t") {
				value = `"` + value + `"`
			}
			config += "options " + k.name() + " " + name + "=" + value + "\n"
		}
	}
	load, options := k.files()
	var s steps
	s.add(ownedFile{path: options, ensure: presentIf(config != ""), text: managedNotice + config, whySecret: k.WhySecret("options")}.plan(h))
	switch {
	case k.Ensure == absent && builtIn:
		return nil, errors.New(k.name() + " is built into this kernel, and cannot be unloaded")
	case k.Ensure == absent && loaded:
		s.then(liveChange("unload", "modprobe", "--remove", k.name()))
	case k.Ensure == present && !loaded:
		change := liveChange("load", "modprobe", k.name())
		change.Makes = k.Relations(resource.Known{}).Offers
		change.Missing = missingProgram(h, "modprobe", "kmod")
		change.Opaque = true
		s.then(change)
	}
	s.add(planOwned(h, load, presentIf(k.Ensure == present && k.Persist), managedNotice+k.name()+"\n", 0o644))
	return s.result()
}

func (k *kernelModule) name() string { return strings.ReplaceAll(k.Name, "-", "_") }

func (k *kernelModule) files() (load, options string) {
	return "/etc/modules-load.d/trueup-" + k.name() + ".conf", "/etc/modprobe.d/trueup-" + k.name() + ".conf"
}

func (k *kernelModule) state(h *host.Reader) (loaded, builtIn bool, err error) {
	if h.IsImage() {
		return false, false, nil
	}
	loaded, err = h.Exists("/sys/module/" + k.name() + "/initstate")
	if loaded || err != nil {
		return loaded, false, err
	}
	release, err := h.KernelRelease()
	if err != nil {
		return false, false, err
	}
	list, err := readText(h, "/lib/modules/"+release+"/modules.builtin")
	if err != nil {
		return false, false, err
	}
	if strings.Contains(strings.ReplaceAll(list, "-", "_"), "/"+k.name()+".ko\n") {
		return true, true, nil
	}
	builtIn, err = h.Exists("/sys/module/" + k.name()) // a built-in module has no initstate there
	return builtIn, builtIn, err
}
