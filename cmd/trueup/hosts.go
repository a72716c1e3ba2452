package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/event"
	"trueup/internal/input/inventory"
	"trueup/internal/job"
	"trueup/internal/ui/report"
)

// hostList is what `trueup hosts --json` prints.
type hostList struct {
	FormatVersion int           `json:"format_version"`
	Hosts         []listedHost  `json:"hosts"`
	Groups        []listedGroup `json:"groups"`
}

type listedHost struct {
	Name         string          `json:"name"`
	Address      string          `json:"address"`
	User         string          `json:"user,omitempty"`
	Port         string          `json:"port,omitempty"`
	IdentityFile string          `json:"identity_file,omitempty"`
	SSHOptions   []string        `json:"ssh_options,omitempty"`
	Sudo         *bool           `json:"sudo,omitempty"`
	LoginCheck   *bool           `json:"login_check,omitempty"`
	Groups       []string        `json:"groups"`
	Exports      json.RawMessage `json:"exports"`
	// Unreachable says why a push would refuse it.
	Unreachable string `json:"unreachable,omitempty"`
}

type listedGroup struct {
	Name  string   `json:"name"`
	After []string `json:"after,omitempty"`
	Batch string   `json:"batch,omitempty"`
	Hosts []string `json:"hosts"`
}

func hostsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hosts [PATH]",
		Short: "List the inventory's hosts",
		Long: `List the inventory's hosts. It connects to none, and decrypts nothing.

The inventory is that of --inventory, or inventory.hcl in PATH, which defaults to the working directory.`,
		Args: cobra.MaximumNArgs(1),
	}
	var spec job.Spec
	sourceFlags(cmd, &spec)
	var limits []string
	cmd.Flags().StringArrayVar(&limits, "limit", nil, "only the hosts that match `GLOB,GROUP,!GLOB`")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON document")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec.Path = argOr(args, 0, ".")
		store := job.NewStore("", true)
		defer store.Close()
		inv, diags := job.OpenInventory(cmd.Context(), spec, store)
		if err := diagnose(diags); err != nil {
			return err
		}
		if inv.Path == "" {
			return errors.New("there is no " + inventory.DefaultName + " among the states; name an inventory with --inventory")
		}
		hosts, err := inv.Limit(inv.All(), limits)
		if err != nil {
			return err
		}
		list := listHosts(inv, hosts)
		if *asJSON {
			return report.JSON(os.Stdout, list)
		}
		return say(list.table())
	}
	return cmd
}

func listHosts(inv *inventory.Inventory, hosts []inventory.Host) hostList {
	list := hostList{FormatVersion: event.FormatVersion, Hosts: []listedHost{}, Groups: []listedGroup{}}
	for _, h := range hosts {
		exports, _ := ctyjson.SimpleJSONValue{Value: h.Exports}.MarshalJSON() // it is known, and has no marks
		listed := listedHost{
			Name: h.Name, Address: h.Address, User: h.User, Port: h.Port, IdentityFile: h.IdentityFile, SSHOptions: h.SSHOptions,
			Sudo: h.Sudo, LoginCheck: h.LoginCheck, Groups: h.Groups, Exports: exports,
		}
		if err := h.Check(); err != nil {
			listed.Unreachable = errors.Unwrap(err).Error()
		}
		list.Hosts = append(list.Hosts, listed)
	}
	for _, g := range inv.Groups() {
		list.Groups = append(list.Groups, listedGroup{Name: g.Name, After: g.After, Batch: g.Batch, Hosts: append([]string{}, g.Hosts...)})
	}
	return list
}

func (l hostList) table() string {
	if len(l.Hosts) == 0 {
		return "The inventory lists no host.\n"
	}
	var text, notes strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = report.Printable(cmp.Or(cell, "-"))
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // it writes to memory
	}
	row("HOST", "ADDRESS", "USER", "PORT", "GROUPS")
	for _, h := range l.Hosts {
		row(h.Name, h.Address, h.User, h.Port, strings.Join(h.Groups, ","))
		if h.Unreachable != "" {
			notes.WriteString(report.Printable(h.Name+" cannot be reached: "+h.Unreachable) + "\n")
		}
	}
	_ = table.Flush()
	if notes.Len() > 0 {
		text.WriteString("\n")
	}
	return text.String() + notes.String()
}
