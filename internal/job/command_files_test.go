package job

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"trueup/internal/input/sources"
)

func TestFilesOfValueCommandsStayHere(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{
		"inventory.hcl": `host "web" {}
host "db1" { value_commands = ["cat db.json", ["cat", "db 2.json"], "sh get <'my input' named.json", "cd sub && cat in.json", "cat parts/*.json values.hcl | jq '.a * .b'"] }
group "db" { value_commands = "cat hosts/\"$TRUEUP_HOST\".json" }`,
		"main.hcl":   `file "/x" { source = "named.json" }`,
		"values.hcl": "password = 1",
	}
	staying := []string{"db.json", "db.json.bak", "db 2.json", "get", "my input", "sub/in.json", "parts/a.json", "hosts/db9.json"}
	for _, name := range append(staying, "named.json", "other.json") {
		files[name] = "{}"
	}
	for name, text := range files {
		path := filepath.Join(dir, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	store := &sources.Store{ReadOnly: true}
	tree, diags := Open(t.Context(), Spec{Path: dir}, store, nil)
	if tree == nil {
		t.Fatal(diags)
	}
	packed, diags := tree.Pack(t.Context(), store, Packing{Hosts: tree.Inventory.All()[:1]})
	if packed == nil {
		t.Fatal(diags)
	}
	var sent []string
	for _, entry := range packed.Cargoes[0].Entries {
		if name := filepath.Base(entry.Path); !slices.Contains([]string{"states", "sub", "parts", "hosts"}, name) {
			sent = append(sent, name)
		}
	}
	slices.Sort(sent)
	if !slices.Equal(sent, []string{"main.hcl", "named.json", "other.json"}) {
		t.Errorf("the host is sent %q", sent)
	}
}
