package settings

import (
	"fmt"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

var (
	// systemdDepends matches the dependencies, which add up and cannot be reset.
	systemdDepends = lazy.Regexp(`^(After|Before|Wants|Requires|Requisite|BindsTo|PartOf|Upholds|Conflicts|OnFailure|OnSuccess|` +
		`Propagates\w+|\w+PropagatedFrom|JoinsNamespaceOf|\w+MountsFor)$`)
	// systemdLines matches the other keys that add up, and take one item on a line. An empty value resets them.
	systemdLines = lazy.Regexp(`^(Exec(Start|Stop|Reload|Condition)\w*|EnvironmentFile|Listen[A-Z]\w+|On(Calendar|\w+Sec)|(Condition|Assert)\w+|` +
		`Path(Exists\w*|Changed|Modified)|DirectoryNotEmpty|DeviceAllow|(Load|Set|Import)Credential\w*|IO\w+(Max|DeviceWeight)|SocketBind\w+|Address|Gateway|VLAN)$`)
	// systemdWords matches those that take several on a line.
	systemdWords = lazy.Regexp(`^((Pass|Unset|Default|Manager)?Environment|Documentation|(Wanted|Required|Upheld)By|Alias|Also|Sockets|\w+Paths|` +
		`(Runtime|State|Cache|Logs|Configuration)Directory|TemporaryFileSystem|SupplementaryGroups|CapabilityBoundingSet|AmbientCapabilities|` +
		`SystemCall(Filter|Architectures|Log)|Restrict(AddressFamilies|FileSystems|NetworkInterfaces)|IPAddress(Allow|Deny)|\w+ExitStatus|CPUAffinity|` +
		`(Fallback)?(DNS|NTP)|Domains|DNSStubListenerExtra|Kill(Only|Exclude)Users)$`)
	// systemdRecords matches the sections of networkd of which each stands for a thing of its own.
	systemdRecords = lazy.Regexp(`\.(network|netdev)($|\.d/)`)
)

func systemdDialect(path string) dialect {
	d := plainDialect("systemd", parseSystemd)
	d.locate = d.locateInSomeSection
	d.mean = func(scope, key, value string) (string, string) { return scope + "\n" + key, meanBool(value) }
	d.separator = "="
	d.takesLists = true
	d.repeats = systemdRepeats
	d.spoils = spoilsInSystemd
	d.wordsOf = func(key string) wording {
		isCommand := strings.HasPrefix(key, "Exec")
		isAllowList := isAmong("CapabilityBoundingSet SystemCallFilter RestrictAddressFamilies CPUAffinity")(key)
		return wording{separator: " ", startsEmpty: !isCommand && !isAllowList, onePerLine: !isCommand && systemdLines().MatchString(key)}
	}
	d.vet = func(d *draft, t target) (target, error) {
		if count := len(d.blocks[t.scope]); count > 1 && systemdRecords().MatchString(path) && t.scope != "Network" {
			return t, fmt.Errorf("the file has %d sections [%s], each for a thing of its own; declare all of it with a file block", count, t.section)
		}
		return withReset(d, t), nil
	}
	return d
}

func systemdRepeats(key string) bool {
	return systemdDepends().MatchString(key) || systemdLines().MatchString(key) || systemdWords().MatchString(key)
}

func parseSystemd(text string) []statement {
	all := parseContinued(text, " ", true)
	for i, st := range all {
		all[i].resets = st.role == assignment && st.value == "" && systemdRepeats(st.name) && !systemdDepends().MatchString(st.name)
	}
	return all
}

// withReset clears what earlier files have for ExecStart, of which systemd refuses a second. Any other key
// that adds up is reset only where the list starts with "", or the file does so already.
func withReset(d *draft, t target) target {
	if len(t.values) == 0 || !d.repeats(t.key) {
		return t
	}
	own := d.own(t)
	isInherited := slices.ContainsFunc(d.reading.bySubject[d.subject(t.scope, t.key)], func(h heard) bool { return !h.isLater })
	needsReset := (t.key == "ExecStart" && isInherited) || (len(own) > 0 && own[0].resets)
	hasSeveral := len(slices.DeleteFunc(slices.Clone(own), func(st statement) bool { return st.resets })) > 1
	switch {
	case t.values[0] == "":
		t.isList = true
	case needsReset && (t.isList || !hasSeveral):
		t.values = append([]string{""}, t.values...)
		t.isList = true
	}
	return t
}

// spoilsInSystemd reports whether a later line gives a variable another value.
func spoilsInSystemd(t target, other statement, isLater bool) bool {
	if !isLater || !strings.HasSuffix(t.key, "Environment") {
		return false
	}
	ours := sshdArguments(strings.Join(t.values, " "))
	return slices.ContainsFunc(sshdArguments(other.value), func(theirs string) bool {
		name, _, _ := strings.Cut(theirs, "=")
		return !slices.Contains(ours, theirs) && slices.ContainsFunc(ours, func(own string) bool { return strings.HasPrefix(own, name+"=") })
	})
}
