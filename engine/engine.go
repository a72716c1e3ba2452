// Package engine loads states and runs them. It is given the resource types, and knows none itself.
package engine

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/hcl/v2"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Source says which states to load, and with what values.
type Source struct {
	// Path is a directory of .hcl files, or one file.
	Path string
	// Name is what the history calls them, if not by their path.
	Name string
	// SetName, if set, takes the place of the name in their trueup block.
	SetName string
	// Checkout is the directory that the states were fetched into, if they were. It differs from run to run.
	Checkout string
	Types    []*resource.Type
	// Builtin holds the modules that a source of "builtin/NAME" names, a directory each.
	Builtin fs.FS
	Inputs  Inputs
	// Bake means that this machine's files are an image's: what needs it to run is skipped, and so is
	// what reads a fact that its clones will not share.
	Bake bool
	// Files holds the states, rooted at /. Without it they are this machine's files.
	Files fs.FS
	// NotStates are the absolute paths of files that hold something else, although they lie among the states.
	NotStates []string
	// Travel is set for states that are going to another machine, or have come from one.
	Travel lang.Travel
	// Generated means that a program has written the states, with values in them that its input kept
	// apart. No line of a private file then counts as spelled out in clear.
	Generated bool
	// Secrets, if set, has texts that are secret although the states do not say so. More may come during the run.
	Secrets *lang.Secrets
	// Locate turns a module's source, a URL or an absolute path, into its directory. Without it, a URL is an error.
	Locate func(source, checksum string) (string, error)
	// Elsewhere, if set, has the states checked for a machine that cannot be seen: its facts are
	// unknown, and so are the paths for which this is true. Such states cannot be run.
	Elsewhere func(path string) bool
	// Stranded are the resources that the bake of this machine's image could not make, although they
	// hold a secret. A run that cannot make one either fails it.
	Stranded []string
	// MoveStateDir, if set, returns what is to count in place of the root module's state_dir, or "" for
	// nothing. It is for states that lie in a directory which will not last.
	MoveStateDir func(declared string) string
	// Whence says which states these are. Without it, a run owns nothing.
	Whence Whence
	// ReadInventory reads the inventory that a test names.
	ReadInventory func(path string) (hosts []Member, groups []string, err error)
	// Sender is set for states that were pushed.
	Sender Sender
	// Afterwards returns the resources that refresh watchers which no states declare.
	Afterwards func(watchers []resource.Declaration) []resource.Declaration
	// Mend, if set, is shown what a load has found. It reports whether it has rewritten the states, which are then loaded again.
	Mend func([]diag.Diagnostic) bool
}

// Inputs are the values for the root module's variables.
type Inputs = config.Inputs

// States are loaded and checked states.
type States struct {
	// name is what the history calls them.
	name   string
	config *config.Config
	graph  *graph.Graph
}

// Load reads and checks states without running anything. They are nil if any diagnostic is an error.
func Load(src Source) (*States, []diag.Diagnostic) {
	h := host.Machine{Image: src.Bake}.NewReader()
	defer h.Close()
	return load(src, h)
}

func (src Source) options(h *host.Reader) (config.Options, error) {
	path, err := filepath.Abs(src.Path)
	if src.Files == nil {
		src.Files = os.DirFS("/")
	}
	return config.Options{
		Files: src.Files, Builtin: src.Builtin, Path: path, Types: src.Types, Host: h,
		Inputs: src.Inputs, NotStates: src.NotStates, Locate: src.Locate, Elsewhere: src.Elsewhere,
		SetName: src.SetName, Generated: src.Generated, KnownSecrets: src.Secrets, Travel: src.Travel, ReadInventory: src.ReadInventory,
	}, err
}

// Summary is what can be told of states even if they have faults.
type Summary struct {
	// Sensitive is as for States.Sensitive.
	Sensitive []string
	// StateDir is the root module's state_dir, if it has one.
	StateDir string
	// StateDirUnknown means that it may have one, and a fault keeps that from being read.
	StateDirUnknown bool
	// StateDirVaries means that it may be another on another machine.
	StateDirVaries bool
}

// Inspect loads states as far as it can, and passes over their faults.
func Inspect(src Source) Summary {
	h := host.NewReader()
	defer h.Close()
	opts, err := src.options(h)
	if err != nil {
		return Summary{}
	}
	c, _ := config.Load(opts)
	return Summary{Sensitive: c.Sensitive(), StateDir: c.StateDir, StateDirUnknown: c.StateDirUnknown, StateDirVaries: c.StateDirVaries}
}

func load(src Source, h *host.Reader) (*States, []diag.Diagnostic) {
	opts, err := src.options(h)
	if err != nil {
		return nil, diag.Failure("No states to load", err)
	}
	states, diags := build(opts, cmp.Or(src.Name, opts.Path))
	if src.Mend != nil && src.Mend(diags) {
		return load(src, h)
	}
	if states != nil && src.MoveStateDir != nil {
		states.config.StateDir = src.MoveStateDir(states.StateDir())
	}
	return states, diags
}

func build(opts config.Options, name string) (*States, []diag.Diagnostic) {
	c, diags := config.Load(opts)
	return withGraph(c, diags, name)
}

func withGraph(c *config.Config, diags hcl.Diagnostics, name string) (*States, []diag.Diagnostic) {
	g, graphDiags := graph.Build(c)
	diags = append(diags, graphDiags...)
	if diags.HasErrors() {
		return nil, c.Files.Export(diags)
	}
	return &States{name: name, config: c, graph: g}, c.Files.Export(diags)
}

// StateDir returns the root module's state_dir, or "".
func (s *States) StateDir() string { return s.config.StateDir }

// Variables lists the names of the root module's variables.
func (s *States) Variables() []string { return s.config.Variables() }

// Sensitive lists the root module's variables that have been given a value with a secret in it.
func (s *States) Sensitive() []string { return s.config.Sensitive() }

// Touches reports whether a resource declares or edits a path.
func (s *States) Touches(path string) bool { return s.graph.Touches(resource.Path.Named(path)) }

// DeclaresWhole reports whether a resource says all that a file holds.
func (s *States) DeclaresWhole(path string) bool {
	return s.graph.IsDeclaredWhole(resource.Path.Named(path))
}

// Admits returns the ways to log in that a resource declares, by its address.
func (s *States) Admits() map[string][]resource.Thing {
	ways := map[string][]resource.Thing{}
	for _, n := range s.graph.Nodes {
		if !n.Off && !n.Removal {
			ways[n.Address] = n.Admits
		}
	}
	return ways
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
