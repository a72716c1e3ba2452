package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
)

// usualFacts are those of a test that gives none, so that it has the same result on every machine.
func usualFacts() map[string]cty.Value {
	facts := map[string]cty.Value{
		"cpu.count": cty.NumberIntVal(2), "memory.total_bytes": cty.NumberIntVal(4 << 30), "cgroup_version": cty.NumberIntVal(2),
		"user.uid": cty.Zero, "reboot_required": cty.False, "groups": cty.ListValEmpty(cty.String),
		"network.interfaces": cty.EmptyObjectVal, "local": cty.EmptyObjectVal,
		"network.ipv6": textOrNull(""), "inventory_name": textOrNull(""), "pull_inventory": textOrNull(""),
	}
	for name, text := range map[string]string{
		"os.id": "debian", "os.family": "debian", "os.version": "12", "os.codename": "bookworm", "arch": "amd64",
		"hostname": "test", "fqdn": "test.example.com", "kernel.release": "6.1.0", "network.ipv4": "192.0.2.10",
		"virtual": "none", "selinux": "disabled", "mode": "live", "user.name": "root", "user.home": "/root",
	} {
		facts[name] = cty.StringVal(text)
	}
	for _, fact := range cloudFacts() {
		facts[fact.Name] = textOrNull("")
	}
	return facts
}

// overUsual lays a test's facts over the usual ones. A test that names another system has none of Debian's.
func (f *facts) overUsual(given map[string]cty.Value, rng hcl.Range) map[string]cty.Value {
	own := map[string]cty.Value{}
	f.flatten(own, "", given, rng)
	all := usualFacts()
	if slices.ContainsFunc([]string{"os.id", "os.family"}, func(name string) bool { return differs(own, all, name) }) {
		maps.DeleteFunc(all, func(name string, _ cty.Value) bool { return strings.HasPrefix(name, "os.") })
	} else if differs(own, all, "os.version") || differs(own, all, "os.codename") {
		delete(all, "os.version")
		delete(all, "os.codename")
	}
	if id, given := own["os.id"]; given {
		name, _ := keyName(id)
		all["os.family"] = cty.StringVal(host.NamedOS(name, "").Family)
	}
	maps.Copy(all, own)
	return all
}

func differs(own, usual map[string]cty.Value, name string) bool {
	v, given := own[name]
	return given && !v.RawEquals(usual[name])
}

// flatten adds facts by their dotted names. They may be written so, or as nested objects.
func (f *facts) flatten(into map[string]cty.Value, prefix string, given map[string]cty.Value, rng hcl.Range) {
	usual := usualFacts()
	for key, v := range given {
		name := prefix + key
		like, isFact := usual[name]
		isGroup := slices.ContainsFunc(f.all, func(fact host.Fact) bool { return strings.HasPrefix(fact.Name, name+".") })
		switch {
		case isGroup && lang.IsMapping(v) && !v.IsMarked():
			f.flatten(into, name+".", v.AsValueMap(), rng)
		case !isFact:
			f.loader.errorf(rng, "Invalid facts", "%s", diag.NotAmong("There is no fact", name, maps.Keys(usual)))
		case like.Type().IsPrimitiveType() && !v.IsNull() && v.Type() != like.Type():
			f.loader.errorf(rng, "Invalid facts", "%s must be a %s.", name, like.Type().FriendlyName())
		default:
			into[name] = v
		}
	}
}

func (f *facts) testFact(name string, rng hcl.Range) result {
	if v, given := f.ofTest[name]; given {
		return valueOf(v)
	}
	lacking := lang.Errorf(rng, "A fact is not given", "The test names another system than Debian 12, so it must give fact.%s too.", name)
	f.lacking = append(f.lacking, lacking...)
	f.loader.report(lacking)
	return failure()
}
