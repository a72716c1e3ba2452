package salt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Salt works each state out when its turn comes. Most states come to the same blocks before the run, so
// they are translated then. One that depends on the machine as earlier states leave it becomes a single
// block, which translates the state again in its turn and has the engine run the result as its parts.

// inTurnType is the type of that block.
const inTurnType = "salt_state"

// dependsOnMachine must be called before a state's function looks at anything that an earlier state may
// change. Before the run the function still goes on, so that its arguments are checked, but its blocks
// and its errors are dropped. An import keeps them, and says so.
func (s *state) dependsOnMachine() { s.usesMachine = true }

// isPreview reports whether the state is being translated only to be checked, and will be again in its turn.
func (s *state) isPreview() bool { return s.usesMachine && s.here && s.turn == nil }

// answer is what Salt's results have of a state that has done its own work.
type answer struct {
	// isPending is Salt's result None.
	failed, isPending bool
	comment           string
	changes           *jinja.Dict
}

// act has a state do its work itself, in its turn, in the place of any blocks. The work must change
// nothing if the turn is dry, and fails by jinja.Fail.
func (s *state) act(work func() answer) {
	s.dependsOnMachine()
	s.work = work
	if !s.here {
		s.Refuse(s.at, "An import of "+s.fullName(), "It is no HCL, but runs only from the tree.")
	}
}

// inTurnBlock is the resource of a block that stands for a state.
type inTurnBlock struct {
	Number int `arg:"state,required"`
	// Path is the one that a file state manages, which a purge must spare.
	Path string `arg:"path"`

	translator *translator
}

var _ interface {
	resource.Composite
	resource.Related
} = (*inTurnBlock)(nil)

func (t *translator) inTurnTypes() []*resource.Type {
	kind := resource.Define[inTurnBlock](inTurnType)
	plain := kind.New
	kind.New = func() resource.Binding {
		binding := plain()
		binding.Resource().(*inTurnBlock).translator = t
		return binding
	}
	return []*resource.Type{kind}
}

func (*inTurnBlock) Plan(context.Context, *host.Reader) ([]resource.Change, error) { return nil, nil }

func (b *inTurnBlock) Relations(resource.Known) (r resource.Relations) {
	if b.Path != "" {
		r.Offers = []resource.Thing{resource.Path.Named(b.Path)}
	}
	return r
}

func (b *inTurnBlock) TakeTurn(ctx context.Context, turn resource.Turn) error {
	return b.translator.inTurn[b.Number].takeTurn(ctx, turn)
}

// addInTurnBlock adds the block that stands for the state.
func (s *state) addInTurnBlock() *hcl.Block {
	b := s.add(inTurnType, "").Set("state", hcl.Int(len(s.inTurn)))
	s.inTurn = append(s.inTurn, s)
	if s.module == "file" && s.function != "absent" && strings.HasPrefix(s.name, "/") {
		b.Set("path", hcl.Quote(s.name))
	}
	return b.Set("shared", "true")
}

// dropPreview takes back what the state's function has added since the file had so many blocks, and
// the minion so many findings. A refusal stays, since no machine would change it.
func (s *state) dropPreview(blocks, findings int) {
	s.file.Blocks = s.file.Blocks[:blocks]
	s.blocks = nil
	s.skips = nil
	kept := slices.DeleteFunc(s.Diagnostics[findings:], func(d diag.Diagnostic) bool {
		return d.Severity == diag.Error && !strings.HasSuffix(d.Summary, " is not supported")
	})
	s.Diagnostics = s.Diagnostics[:findings+len(kept)]
}

// forTurn returns a copy of the state with no blocks and no edges, in a translation of its own.
func (s *state) forTurn(turn resource.Turn) *state {
	t := *s.translator
	t.Translation = &Translation{states: s.states}
	t.turn = turn
	own := &state{translator: &t, declaration: s.declaration, name: s.name, fromNames: s.fromNames, position: s.position}
	if s.listensFor != nil {
		own.declaration = s.listensFor.declaration
	}
	own.args = own.args.Copy()
	own.file = t.NewFile("state")
	return own
}

func (s *state) takeTurn(ctx context.Context, turn resource.Turn) error {
	defer s.Enter(ctx, turn.Host())()
	formerTurn := s.current.turn
	s.current.turn = turn
	defer func() { s.current.turn = formerTurn }()
	own := s.forTurn(turn)
	defer s.In(own.saltEnv())()
	var skipReason string
	err := s.collectFaults(ctx, func() {
		skipReason = own.askGuards()
		if skipReason == "" {
			own.translateInTurn(s)
		}
	})
	if err == nil && skipReason == "" {
		s.answer, err = own.carryOut(ctx, s)
	}
	s.comment = cmp.Or(skipReason, own.comment)
	if own.hasCheck() && !turn.IsDry() {
		err = s.collectFaults(ctx, own.check)
		if s.answer != nil {
			s.answer.failed = err != nil
		}
	}
	// What a state that does its own work says is its plan, unless it cannot say yet.
	if pending := turn.Pending(); pending != "" && (err != nil || (own.usesMachine && own.work == nil)) {
		turn.Defer("it is worked out in its turn, after " + pending)
		s.answer = nil
		return nil
	}
	return err
}

// collectFaults calls do, and returns its failure or the errors that it has recorded. New warnings go to the run.
func (t *translator) collectFaults(ctx context.Context, do func()) error {
	earlier := t.Diagnostics
	t.Diagnostics = nil
	faults := []error{jinja.Try(do)}
	for _, d := range t.Diagnostics {
		if d.Severity == diag.Error {
			faults = append(faults, errors.New(errorLine(d)))
		} else if !slices.ContainsFunc(earlier, func(e diag.Diagnostic) bool { return e.Summary == d.Summary }) {
			event.Warn(ctx, d.Summary, d.Detail)
		}
	}
	t.Diagnostics = earlier
	return errors.Join(faults...)
}

// translateInTurn adds the blocks of outer, of which s is the copy for its turn.
func (s *state) translateInTurn(outer *state) {
	s.fillSlots()
	s.addBlocks()
	if outer.listensFor != nil && s.listener != nil {
		s.file.Blocks = nil
		s.blocks = nil
		s.isListening = true
		s.listener(s)
	}
	s.finishBlocks(guards{}, "")
}

// carryOut does the state's own work, or runs its blocks. The answer is nil for blocks.
func (s *state) carryOut(ctx context.Context, outer *state) (*answer, error) {
	if s.work == nil {
		results, err := s.runBlocks(ctx, resource.Parts{Refresh: outer.watchAs == "watch" || outer.listensFor != nil})
		return nil, cmp.Or(err, failureAmong(results))
	}
	var said answer
	err := s.turn.Do(ctx, func() (changes []event.ChangeReport, err error) {
		err = s.collectFaults(ctx, func() { said = s.work() })
		if err != nil {
			said = answer{failed: true, comment: err.Error()}
		}
		if said.changes.Len() > 0 || said.isPending {
			changes = []event.ChangeReport{{Summary: cmp.Or(firstLine(said.comment), s.fullName())}}
		}
		if said.failed {
			return changes, errors.New(cmp.Or(said.comment, s.fullName()+" has failed"))
		}
		return changes, nil
	})
	return &said, err
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

// runBlocks has the engine run the blocks of the state's own translation, each after the one before.
func (s *state) runBlocks(ctx context.Context, parts resource.Parts) ([]event.Result, error) {
	s.connect()
	return s.runTranslation(ctx, s.turn, parts)
}

func (t *Translation) runTranslation(ctx context.Context, turn resource.Turn, parts resource.Parts) (_ []event.Result, err error) {
	for _, f := range t.Files {
		for _, b := range f.Blocks {
			b.Set("shared", "true")
		}
	}
	t.addSettings()
	parts.Types = t.Types
	parts.Dir, err = os.MkdirTemp("", "trueup-state")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(parts.Dir) }() // it is only scratch
	if err := t.Write(parts.Dir); err != nil {
		return nil, fmt.Errorf("write the translation: %w", err)
	}
	return turn.Run(ctx, parts)
}

func failureAmong(results []event.Result) error {
	for _, r := range results {
		if r.Status == event.Failed {
			return errors.New(r.Error)
		}
	}
	return nil
}
