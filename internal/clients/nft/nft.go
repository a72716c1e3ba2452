// Package nft makes trueup's nftables table from rules, loads it, and reads what the kernel has.
package nft

import (
	"context"
	"fmt"
	"strings"

	"trueup/internal/host"
)

// Table is the family and name of the only table that is ever changed.
const Table = "inet trueup"

// Kernel is what the kernel filters with.
type Kernel struct {
	// Listing is our table as nft prints it, or "" if it is not loaded.
	Listing string
	// others are the tables, other than ours, that have a filter on the input or the forward hook.
	others []string
}

// Look asks the kernel. Without nft, nothing counts as loaded.
func Look(ctx context.Context, h *host.Reader) (Kernel, error) {
	var k Kernel
	if h.IsImage() || !h.Has("nft") {
		return k, nil
	}
	chains, err := h.Output(ctx, host.Tool("nft", "list", "chains"))
	if err != nil {
		return k, fmt.Errorf("list the kernel's chains: %w", err)
	}
	isLoaded := false
	table := ""
	for line := range strings.Lines(chains) {
		if name, ok := strings.CutPrefix(line, "table "); ok {
			table = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(name), "{"))
			isLoaded = isLoaded || table == Table
		}
		isIP := strings.HasPrefix(table, "ip") || strings.HasPrefix(table, "inet ")
		isNew := len(k.others) == 0 || k.others[len(k.others)-1] != table
		if table != Table && isIP && isNew && baseChain().MatchString(line) {
			k.others = append(k.others, table)
		}
	}
	if isLoaded {
		k.Listing, err = list(ctx, h, Table)
	}
	return k, err
}

// list prints a table without its counters' values, and with protocols as numbers, as Render writes them.
func list(ctx context.Context, h *host.Reader, table string) (string, error) {
	family, name, _ := strings.Cut(table, " ")
	text, err := h.Output(ctx, host.Tool("nft", "--stateless", "--numeric-protocol", "list", "table", family, name))
	if err != nil {
		return "", fmt.Errorf("list the table %s: %w", table, err)
	}
	return text, nil
}

// Check has the kernel try a ruleset, without taking it.
func Check(ctx context.Context, h *host.Reader, ruleset string) error {
	cmd := host.Tool("nft", "--check", "--file", "-")
	cmd.Stdin = ruleset
	if _, err := h.Output(ctx, cmd); err != nil {
		return fmt.Errorf("the rules were refused, and the firewall is as it was: %w", err)
	}
	return nil
}

// Load replaces our table in one transaction, and returns the kernel's listing of it.
func Load(ctx context.Context, w *host.Writer, path string) (string, error) {
	if _, err := w.Output(ctx, host.Tool("nft", "--file", path)); err != nil {
		return "", fmt.Errorf("load %s: %w", path, err)
	}
	return list(ctx, w.Reader, Table)
}

// Delete takes our table out of the kernel, if it is there.
func Delete(ctx context.Context, w *host.Writer) error {
	_, err := w.Output(ctx, host.Tool("nft", "add table "+Table+"; delete table "+Table))
	return err
}
