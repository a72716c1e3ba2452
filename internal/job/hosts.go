package job

import (
	"context"
	"path/filepath"

	"trueup/internal/compat/ansible"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/input/sources"
)

// OpenInventory reads spec.Inventory, or else the inventory among the states at spec.Path, and nothing more:
// it loads no states, opens no file of values, runs no command and decrypts nothing. Without either, the
// Inventory is empty and has no Path. It is nil if any diagnostic is an error.
func OpenInventory(ctx context.Context, spec Spec, store *sources.Store) (*inventory.Inventory, []diag.Diagnostic) {
	t, err := locate(ctx, spec, store)
	if err != nil {
		return nil, diag.Failure("No inventory", err)
	}
	if spec.Inventory != "" {
		return inventory.Read(t.find(spec.Inventory), ansible.Format{})
	}
	if own := filepath.Join(t.dir(), inventory.DefaultName); exists(own) {
		return inventory.Read(own, ansible.Format{})
	}
	return t.Inventory, nil
}
