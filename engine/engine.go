// Package engine loads states and runs them. It is given the resource types, and knows none itself.
package engine

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Source says which states to load, and with what values.
type Source struct {
	// Path is a directory of .hcl files, or one file.
	Path  string
	Types []*resource.Type
	// Builtin holds the modules that a source of "builtin/NAME" names, a directory each.
	Builtin fs.FS
	// Environ, VarFiles and Vars give values to variables, each overriding those before it.
	Environ  []string
	VarFiles []string
	Vars     []string
}

// States are loaded and checked states.
type States struct {
	path   string
	config *config.Config
	graph  *graph.Graph
}

// Load reads and checks states without running anything. They are nil if any diagnostic is an error.
func Load(src Source) (*States, []resource.Diagnostic) {
	h := host.NewReader(nil)
	defer h.Close()
	return load(src, h)
}

func load(src Source, h *host.Reader) (*States, []resource.Diagnostic) {
	path, err := filepath.Abs(src.Path)
	if err != nil {
		return nil, failure("No states to load", err)
	}
	c, diags := config.Load(config.Options{
		Files: os.DirFS("/"), Builtin: src.Builtin, Path: path, Types: src.Types, Host: h,
		Inputs: config.Inputs{Environ: src.Environ, Files: src.VarFiles, Pairs: src.Vars},
	})
	g, graphDiags := graph.Build(c.Resources)
	if diags = append(diags, graphDiags...); diags.HasErrors() {
		return nil, c.Files.Export(diags)
	}
	return &States{path: path, config: c, graph: g}, c.Files.Export(diags)
}

func failure(summary string, err error) []resource.Diagnostic {
	return []resource.Diagnostic{{Severity: resource.Error, Summary: summary, Detail: fmt.Sprint(err)}}
}

// Node is a resource and what it runs after.
type Node struct {
	Address string
	After   []Edge
}

// Edge is a dependency, with the argument or the inference that drew it.
type Edge struct {
	Address  string
	Reason   string
	Inferred bool
}

// Nodes returns the resources that are on, in the order that they run.
func (s *States) Nodes() []Node {
	var nodes []Node
	for _, n := range s.graph.Nodes {
		if n.Off {
			continue
		}
		node := Node{Address: n.Address}
		for _, edge := range n.After {
			node.After = append(node.After, Edge{Address: edge.Node.Address, Reason: edge.Why, Inferred: edge.Kind == ""})
		}
		nodes = append(nodes, node)
	}
	return nodes
}
