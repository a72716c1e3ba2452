// Package config turns a directory of HCL into declarations: resources with their arguments and
// their written edges, with modules and for_each expanded.
//
// Everything is evaluated lazily and once, at load. A value that reads another resource's output
// is unknown then; Resource.Resolve evaluates it again when that resource is done.
package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Options say what to load.
type Options struct {
	// SetName, if set, takes the place of the name in the trueup block.
	SetName string
	// Files holds the states, rooted at /.
	Files fs.FS
	// Builtin holds the built-in modules, a directory each.
	Builtin fs.FS
	// Path is the absolute path of the root module's directory, or of its one file.
	Path string
	// Declarations, if not nil, are the root module, in place of any files.
	Declarations []resource.Declaration
	Types        []*resource.Type
	Inputs       Inputs
	Host         *host.Reader
	// NotStates are files that hold something else, although they lie among the states.
	NotStates []string
	// Travel is set for states that are going to another machine, or have come from one.
	Travel lang.Travel
	// Generated means that a program has written the states, with values in them that its input kept apart.
	Generated bool
	// KnownSecrets, if set, is the set to which the secrets of the states are added.
	KnownSecrets *lang.Secrets
	// Locate, if set, turns a module's source into its directory. It is given a URL, or an absolute path.
	Locate func(source, checksum string) (string, error)
	// Elsewhere, if set, means that the states are for another machine, and tells which paths are that one's.
	Elsewhere func(path string) bool
	// Facts take the place of the machine's facts of the same names. They are as Config.FactsRead gives them.
	Facts map[string]json.RawMessage
	// ReadInventory reads the inventory that a test names.
	ReadInventory func(path string) (hosts []Member, groups []string, err error)
}

// Config is what a root module declares.
type Config struct {
	// Resources are in written order, with modules expanded in place.
	Resources []*Resource
	// Name is the one that the states give themselves, if any, and Prune means that they take back what they no longer declare.
	Name  string
	Prune bool
	// StateDir is where the states ask for the journal to be kept, if they do.
	StateDir string
	// StateDirUnknown means that they may have a state_dir, and a fault keeps it from being read.
	StateDirUnknown bool
	// StateDirVaries means that it is computed or relative.
	StateDirVaries bool
	// AsSalt means that no edge is inferred, and that onfail counts a resource which a failure has kept from running.
	AsSalt  bool
	Files   *lang.Files
	Secrets *lang.Secrets

	loader    *loader
	root      *scope
	variation *Variation
}

// Resource is one instance of a resource block.
type Resource struct {
	Address string
	// Steps is the address in pieces: "module", "web", "file", "site", "key".
	Steps []string
	Type  *resource.Type
	Range hcl.Range
	// Off means that `when` is false, here or on a module around it. Nothing below is set.
	Off bool
	// Unshaped means that it is off because its when, for_each, path or edges depend on an unknowable value.
	Unshaped bool

	// Early is the resource with the arguments that are known at load. It is nil after an error.
	Early  resource.Resource
	Traits resource.Traits
	// Known says which arguments Early has.
	Known resource.Known
	Edges []Edge
	Common
	// Guards are those of the modules around it, outermost first, and then its own.
	Guards []*Guard
	// Thread is the innermost resource or module with parallel = true, or "". Written order holds
	// only within a thread.
	Thread string
	// Read means that an expression reads its outputs.
	Read bool

	instance *instance
	// binding holds Early, and once the late arguments have arrived the whole resource.
	binding   resource.Binding
	complete  bool
	sensitive bool
	outputs   map[string]cty.Value // nil until its turn is over
	// outputsRead names the outputs that expressions read. Only a type block's resource has it.
	outputsRead map[string]bool
}

// IsLate reports whether some argument waits for another resource.
func (r *Resource) IsLate() bool { return len(r.Known.Late) > 0 }

// Common holds the settings that a resource takes from its module call unless it has its own.
type Common struct {
	Retry   Retry
	Timeout time.Duration
	Tags    []string
	// Shared means that it may declare what another does too, in another way.
	Shared bool
	// NoBackup means that what it replaces or removes is not kept.
	NoBackup bool
	// Keep means that what it manages is never pruned. It is the one setting that a resource which is off has too.
	Keep bool
}

// Retry says how often a failing resource is tried.
type Retry struct {
	Attempts int           `arg:"attempts" default:"3"`
	Interval time.Duration `arg:"interval" default:"5s"`
}

// EdgeKind is what an edge means.
type EdgeKind string

// The kinds of edge, named as their arguments are.
const (
	Require   EdgeKind = "require"
	Watch     EdgeKind = "watch"
	OnChanges EdgeKind = "onchanges"
	OnFail    EdgeKind = "onfail"
	Prereq    EdgeKind = "prereq"
	// RequireAny has no _in form.
	RequireAny EdgeKind = "require_any"
)

// ViaReference is the Via of an edge to a resource whose value was read.
const ViaReference = "reference"

// Edge is a written relation, as seen from the resource that would carry the plain argument.
type Edge struct {
	Kind  EdgeKind
	Other *Resource // nil where the reference was to something that is off or empty
	// Via is what drew it: the argument's name, or ViaReference.
	Via string
	// Gate is the address of the block that it was declared for. A module call's onchanges and a
	// resource's own are separate conditions, and both must hold.
	Gate  string
	Range hcl.Range
}

// loader holds the state of evaluation. After load it is used only under mu.
type loader struct {
	Options
	stop    <-chan struct{}
	files   *lang.Files
	secrets *lang.Secrets
	facts   *facts
	rootDir string

	inventory inventoryView
	pass      pass
	variation *Variation

	builtinTypes *typeSet
	// userTypes has each type block by its place.
	userTypes map[hcl.Range]*userType
	modules   map[moduleKey]*module
	// loading has the paths of the modules whose calls are being read.
	loading map[string]bool
	// libraries are the directories that types blocks name. One is nil while it is read.
	libraries     map[string]*module
	libraryScopes map[*module]*scope

	refs map[hcl.Expression][]reference
	// faulty holds the expressions that name something unknown. They are not evaluated.
	faulty map[hcl.Expression]bool
	// standIns are what unknowable values read, by name.
	standIns map[string]*instance

	mu        sync.Mutex
	diags     hcl.Diagnostics
	stack     []string // what is being evaluated, for naming a cycle
	epoch     int      // counts the times that outputs became known
	instances int
}

func newLoader(opts Options) *loader {
	secrets := opts.KnownSecrets
	if secrets == nil {
		secrets = lang.NewSecrets()
	}
	if opts.Builtin != nil {
		opts.Files = mounted{opts.Files, opts.Builtin}
	}
	l := &loader{
		Options: opts, secrets: secrets, files: lang.NewFiles(opts.Files, secrets),
		builtinTypes: &typeSet{byName: map[string]*resource.Type{}, user: map[string]*userType{}},
		userTypes:    map[hcl.Range]*userType{}, modules: map[moduleKey]*module{}, loading: map[string]bool{},
		libraries: map[string]*module{}, libraryScopes: map[*module]*scope{},
		refs: map[hcl.Expression][]reference{}, faulty: map[hcl.Expression]bool{},
	}
	l.facts = newFacts(l)
	l.variation = &Variation{}
	l.standIns = map[string]*instance{}
	l.files.Elsewhere = opts.Elsewhere
	l.files.Travel = opts.Travel
	l.files.Assumed = opts.Facts
	for _, t := range opts.Types {
		l.builtinTypes.byName[t.Name] = t
	}
	return l
}

// Load reads the states. It goes on after an error, to report as many as it can; the Config is
// then only good for finding more.
func Load(opts Options) (*Config, hcl.Diagnostics) { return newLoader(opts).load() }

func (l *loader) load() (*Config, hcl.Diagnostics) {
	c := &Config{Files: l.files, Secrets: l.secrets, loader: l}
	m, err := l.rootModule()
	if err != nil {
		l.errorf(hcl.Range{}, "No states to load", "%s.", err)
		return c, l.diags
	}
	if m.broken {
		c.StateDirUnknown = l.files.Mention(stateDirArg)
		return c, l.diags
	}
	l.rootDir = m.dir
	l.prepareInventory(m)
	return l.evaluate(m)
}

func (l *loader) newConfig(root *module) *Config {
	c := &Config{Files: l.files, Secrets: l.secrets, loader: l, root: l.newScope(root, nil), variation: l.variation}
	c.root.inputs = l.readInputs(root)
	return c
}

func (l *loader) evaluate(root *module) (*Config, hcl.Diagnostics) {
	c := l.newConfig(root)
	c.root.declare(c, inherited{})
	c.root.link()
	c.StateDir, c.StateDirUnknown = c.root.stateDir()
	c.StateDirVaries = c.StateDir != "" && !c.root.stateDirIsPlain()
	c.AsSalt = c.root.ordersAsSalt()
	c.Name, c.Prune = c.root.identity(l.SetName)
	return c, l.takeDiags()
}

func (l *loader) takeDiags() hcl.Diagnostics {
	diags := l.diags
	l.diags = nil
	return diags
}

func (l *loader) report(diags hcl.Diagnostics) { l.diags = append(l.diags, diags...) }

func (l *loader) errorf(rng hcl.Range, summary, format string, args ...any) {
	l.report(lang.Errorf(rng, summary, format, args...))
}

// StopAt has an evaluation after load be left behind once stop is closed.
func (c *Config) StopAt(stop <-chan struct{}) { c.loader.stop = stop }

var errEvaluationStopped = errors.New("the run was asked to stop while it evaluated a value")

// later runs an evaluation after load, and returns its faults as one error. After errEvaluationStopped,
// the caller must not touch what the evaluation writes.
func (l *loader) later(evaluate func()) error {
	var err error
	if !host.Await(l.stop, func() { err = l.evaluateAlone(evaluate) }) {
		return errEvaluationStopped
	}
	return err
}

func (l *loader) evaluateAlone(evaluate func()) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.diags = nil
	l.files.Memo.FilesMayHaveChanged()
	evaluate()
	if !l.diags.HasErrors() {
		return nil
	}
	var text string
	for _, d := range l.files.Export(l.diags) {
		text += fmt.Sprintf("\n%s:%d: %s: %s", d.File, d.Line, d.Summary, d.Detail)
	}
	return fmt.Errorf("a value that was not known at load is wrong:%s", text)
}
