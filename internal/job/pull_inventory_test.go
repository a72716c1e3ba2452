package job

import (
	"path/filepath"
	"testing"
)

func TestPushNamesTheInventoryForPulls(t *testing.T) {
	const grouped = "[app]\nweb-a\n"
	dir := writeStates(t, map[string]string{
		"repo/.git/HEAD": "", "repo/node/main.hcl": `variable "env" { default = "dev" }`,
		"repo/node/inventories/prod/hosts": grouped, "repo/prod.ini": grouped, "prod.ini": grouped, "repo/node/list": "web-a\n",
	})
	for given, want := range map[string]string{
		"repo/node/inventories/prod": "inventories/prod",
		"repo/prod.ini":              "../prod.ini",
		"prod.ini":                   "elsewhere:prod.ini",
		"repo/node/list":             "-list",
	} {
		store := NewStore("", true)
		tree, diags := Open(t.Context(), Spec{Path: filepath.Join(dir, "repo/node"), Inventory: filepath.Join(dir, given)}, store, nil)
		if tree == nil {
			t.Fatal(diags)
		}
		packed, diags := tree.Pack(t.Context(), store, Packing{Hosts: tree.Inventory.All()})
		if packed == nil {
			t.Fatal(diags)
		}
		if got := packed.Cargoes[0].Parcel.Inputs.PullInventory; got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
		store.Close()
	}
}
