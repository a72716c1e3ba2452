package logincheck

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// firewall has the kernel's rules for packets to and from the machine itself. It is a stored format.
type firewall struct {
	// Tables has nft's listing of each table that filters them, by its family and name.
	Tables map[string]string `json:"tables,omitempty"`
	// Chains has, for iptables and for ip6tables, the chains that INPUT and OUTPUT lead to.
	Chains map[string]chains `json:"chains,omitempty"`
}

// isSelfKept reports whether a table or a chain belongs to a daemon that changes it all the time.
func isSelfKept(name string) bool {
	return slices.ContainsFunc([]string{"kube-", "cali", "cilium", "docker", "f2b-", "crowdsec", "sshguard"}, func(prefix string) bool {
		return strings.HasPrefix(strings.ToLower(name), prefix)
	})
}

// listRules returns "" if a program is missing or fails. The run cannot have used it either, then.
func listRules(ctx context.Context, h *host.Reader, argv ...string) string {
	if !h.Has(argv[0]) {
		return ""
	}
	cmd := host.Tool(argv...)
	cmd.Limit = 64 << 20
	out, _ := h.Output(ctx, cmd)
	return out
}

func readFirewall(ctx context.Context, h *host.Reader) firewall {
	f := firewall{Tables: map[string]string{}, Chains: map[string]chains{}}
	for _, program := range []string{"iptables", "ip6tables"} {
		if saved := listRules(ctx, h, program+"-save", "-t", "filter"); strings.Contains(saved, "*filter") {
			f.Chains[program] = parseChains(saved)
		}
	}
	var listed struct {
		Items []struct {
			Chain struct{ Family, Table, Name, Type, Hook string }
		} `json:"nftables"`
	}
	_ = json.Unmarshal([]byte(listRules(ctx, h, "nft", "--json", "list", "chains")), &listed) // as in listRules
	for _, item := range listed.Items {
		c := item.Chain
		filters := c.Type == "filter" && slices.Contains([]string{"ingress", "prerouting", "input", "output"}, c.Hook)
		isOfIptables := len(f.Chains) > 0 && c.Name == strings.ToUpper(c.Hook) && strings.HasPrefix(c.Family, "ip")
		if name := c.Family + " " + c.Table; filters && !isOfIptables && !isSelfKept(c.Table) && f.Tables[name] == "" {
			f.Tables[name] = listRules(ctx, h, "nft", "--stateless", "list", "table", c.Family, c.Table)
		}
	}
	return f
}

// planReturn returns the changes that make the rules, which are as now says, as they were.
func (f firewall) planReturn(now firewall) (changes []resource.Change) {
	load := func(summary, text string, argv ...string) {
		changes = append(changes, resource.Change{Summary: summary, Apply: func(ctx context.Context, w *host.Writer) error {
			cmd := host.Tool(argv...)
			cmd.Stdin = text
			_, err := w.Output(ctx, cmd)
			return err
		}})
	}
	names := slices.Concat(slices.Collect(maps.Keys(f.Tables)), slices.Collect(maps.Keys(now.Tables)))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		summary := "restore the table " + name
		if f.Tables[name] == "" {
			summary = "delete the table " + name
		}
		if f.Tables[name] != now.Tables[name] {
			load(summary, "add table "+name+"\ndelete table "+name+"\n"+f.Tables[name]+"\n", "nft", "--file", "-")
		}
	}
	for _, program := range slices.Sorted(maps.Keys(now.Chains)) {
		if text := f.Chains[program].restoring(now.Chains[program]); text != "" {
			load("restore the rules of "+program, text, program+"-restore", "--noflush", "--wait")
		}
	}
	return changes
}

// chains are some of those in iptables' table filter, by name.
type chains map[string]chain

type chain struct {
	// Policy is "-" for a chain of the user's own.
	Policy string   `json:"policy"`
	Rules  []string `json:"rules,omitempty"`
}

// withoutRules is how the table is until somebody uses it.
func withoutRules() chains { return chains{"INPUT": {Policy: "ACCEPT"}, "OUTPUT": {Policy: "ACCEPT"}} }

// parseChains reads the output of iptables-save, and keeps the chains that INPUT and OUTPUT lead to.
func parseChains(saved string) chains {
	all := withoutRules()
	for line := range strings.Lines(saved) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case strings.HasPrefix(line, ":"):
			all[words[0][1:]] = chain{Policy: words[1]}
		case words[0] == "-A":
			c := all[words[1]]
			c.Rules = append(c.Rules, strings.TrimSpace(line))
			all[words[1]] = c
		}
	}
	reached := chains{}
	for queue := []string{"INPUT", "OUTPUT"}; len(queue) > 0; queue = queue[1:] {
		c, exists := all[queue[0]]
		if _, isKnown := reached[queue[0]]; isKnown || !exists {
			continue
		}
		reached[queue[0]] = c
		for _, rule := range c.Rules {
			queue = append(queue, rule[strings.LastIndexByte(rule, ' ')+1:]) // a jump to a chain comes last
		}
	}
	return reached
}

// restoring returns the input for iptables-restore that brings back the chains which differ now, or "".
func (was chains) restoring(now chains) string {
	if was == nil {
		was = withoutRules()
	}
	var heads, rules []string
	for _, name := range slices.Sorted(maps.Keys(was)) {
		c := was[name]
		other, exists := now[name]
		if exists && (isSelfKept(name) || (c.Policy == other.Policy && slices.Equal(c.Rules, other.Rules))) {
			continue
		}
		heads = append(heads, ":"+name+" "+c.Policy+" [0:0]")
		rules = slices.Concat(rules, []string{"-F " + name}, c.Rules)
	}
	if heads == nil {
		return ""
	}
	return strings.Join(slices.Concat([]string{"*filter"}, heads, rules, []string{"COMMIT\n"}), "\n")
}
