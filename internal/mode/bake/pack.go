package bake

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"

	"trueup/internal/diag"
	"trueup/internal/input/bundle"
	"trueup/internal/input/inventory"
	"trueup/internal/job"
)

// packVersion matters only if the binary in the image is of another release than the one that packs.
const packVersion = 2

// Packed is states with all their files, for a bake that cannot reach where they are.
type Packed struct {
	Version int             `json:"version"`
	Entries []*bundle.Entry `json:"entries"`
	Parcel  job.Parcel      `json:"parcel"`

	// stateDir is the states' state_dir, as it resolves where they were packed.
	stateDir string
}

// Pack checks states as a push does, with the values of spec.Host or else of no host. The variables in
// secret are made sensitive. The result is nil if any diagnostic is an error.
func Pack(ctx context.Context, spec job.Spec, secret []string) (*Packed, []diag.Diagnostic) {
	store := job.NewCacheStore()
	defer store.Close()
	tree, diags := job.Open(ctx, spec, store, nil)
	if tree == nil {
		return nil, diags
	}
	if spec.Host != "" && tree.Inventory.Path == "" {
		_, diags = tree.Identify(spec.Host)
		return nil, diags
	}
	tree.Inputs.Secret = secret
	h, err := tree.Inventory.Lookup(spec.Host)
	if err != nil {
		return nil, diag.Failure("Cannot tell which host this is", err)
	}
	hosts := []inventory.Host{h}
	packed, more := tree.Pack(ctx, store, job.Packing{Hosts: hosts, Private: spec.AgeKeys, ForImage: true})
	diags = append(diags, more...)
	if packed == nil {
		return nil, diags
	}
	p := &Packed{Version: packVersion, Entries: bundle.Inline(packed.Cargoes[0].Entries), Parcel: packed.Cargoes[0].Parcel}
	if packed.States != nil {
		p.stateDir = packed.States.StateDir()
	}
	return p, diags
}

// Write writes a line of JSON, and then the bytes of the files.
func (p *Packed) Write(w io.Writer) error {
	if err := json.NewEncoder(w).Encode(p); err != nil {
		return err
	}
	return bundle.Write(w, p.Entries)
}

// unpack puts the files that a Packed has written in the empty directory tree.
func unpack(r io.Reader, tree string) (job.Parcel, error) {
	in := bufio.NewReader(r)
	line, err := in.ReadBytes('\n')
	if err != nil {
		return job.Parcel{}, err
	}
	var p Packed
	if err := json.Unmarshal(line, &p); err != nil {
		return job.Parcel{}, err
	}
	if p.Version != packVersion {
		return job.Parcel{}, errors.New("they were packed by another release of trueup")
	}
	_, err = bundle.Unpack(in, p.Entries, tree)
	return p.Parcel, err
}
