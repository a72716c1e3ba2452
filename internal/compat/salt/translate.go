package salt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/diag"
	"trueup/internal/resource"
)

// Translation is a tree as HCL. It can be used only if the minion's findings have no error.
type Translation struct {
	hcl.States
	states, listeners []*state
}

// translator holds what the states of one translation share.
type translator struct {
	*highState
	*Translation
	// here means that the result runs at once on this machine. It may then depend on what the machine
	// has, and refer to files in the roots without copying them.
	here bool
	// complete means that every SLS was read without an error. Otherwise a requisite that is not found
	// may be in a file that failed, and is not reported.
	complete bool
	// byName has the states for each id and each name.
	byName map[string][]*state
	// bySLS has the states of each SLS, and links every edge that a state has.
	bySLS map[string][]*state
	links map[link]bool
	// These keep the groups that requisites have named, so that each is made once.
	selections map[selector]selection
	slsGroups  map[string]*state
	othersOf   map[neighbourhood]*state
	reversed   map[reversal]*state
	// runsServices means that some state is service.running.
	runsServices bool
	// hasPackages means that a pkg or pkgrepo state has been translated.
	hasPackages bool
	// nextPosition is the position in the run that the next state gets.
	nextPosition int
	listenerFile *hcl.File
	// repositories has the names that apt repositories have been given.
	repositories map[string]bool

	// accumulators has what file.accumulated has gathered for each file.
	accumulators map[string][]*accumulator

	functions stateFunctions
	// inTurn has the states that are worked out in their turns, by the numbers of their blocks.
	inTurn []*state
	// turn is set in the translation that one of those makes then.
	turn    resource.Turn
	current *currentTurn
	// changesTemplates means that an earlier state changes what templates see, such as the grains, so
	// that each later one must be rendered in its turn.
	changesTemplates bool
}

// currentTurn is what all the translations of one run share.
type currentTurn struct {
	// turn is nil between turns.
	turn resource.Turn
	// isTrial means that a state of the tree's own has set test=True for the states that it calls.
	isTrial bool
	// steps has the planners of all steps, by the numbers of their blocks.
	steps []planner
}

// state is one function for one name, and the blocks that it has become.
type state struct {
	*translator
	declaration
	name string
	// fromNames marks one of the states that a `names` argument has made.
	fromNames bool
	// order sorts the states before requisites are considered, and position is the place in the run after that.
	order    float64
	position int
	// edges has the states that this one depends on, for each kind of requisite.
	edges map[string][]*state
	// group is set if this is no state of the tree, and only stands for some in the edges of others.
	group *group

	file   *hcl.File
	blocks []*hcl.Block
	// probe, if set, runs the guards once for all of the blocks.
	probe *hcl.Block
	// skips has the commands that make a single block needless, beside the guards of the state.
	skips map[*hcl.Block]string
	// watchAs is the argument that a watch requisite becomes. It is "require" if empty.
	watchAs string
	// listener, if set, adds the block that reacts to a listen requisite to the state that it is given.
	listener func(listener *state) *hcl.Block
	// comment and packages go into the results.
	comment  string
	packages []string
	// isHidden keeps its name out of the results, and stopsRun is its failhard.
	isHidden, stopsRun bool

	// usesMachine is set by dependsOnMachine, and work by act. answer is what that has come to.
	usesMachine bool
	work        func() answer
	answer      *answer
	// listensFor is set for a listener that is worked out in its turn. isListening marks the copy that then reacts.
	listensFor  *state
	isListening bool
	// hasFault is set by fault. lostRequisites words the requisites that name no state.
	hasFault       bool
	lostRequisites []string
	// idle means that Salt does nothing with the arguments that have not been read.
	idle bool
}

// stateFunctions maps names such as "file.managed" to what adds the blocks of such a state.
// A function refuses its state by recording a finding, or by calling jinja.Fail.
type stateFunctions map[string]func(*state)

// allFunctions returns every state function that can be translated.
func allFunctions() stateFunctions {
	all := stateFunctions{}
	for _, table := range []stateFunctions{
		accountFunctions, callFunctions(), commandFunctions, cronFunctions, editFunctions, fileFunctions, gitFunctions,
		packageFunctions, repositoryFunctions, serviceFunctions, sshFunctions, systemFunctions, testFunctions,
		accessFunctions, apacheFunctions, environFunctions, gemAndNPMFunctions, grainFunctions(), httpFunctions, iptablesFunctions,
		mysqlFunctions, pipFunctions, postgresFunctions, schedulerFunctions, x509Functions(),
	} {
		maps.Copy(all, table)
	}
	return all
}

// Functions lists the state functions that can be translated.
func Functions() []string { return slices.Sorted(maps.Keys(allFunctions())) }

// Translate renders the tree for a minion, and translates it. With here, the result is only for this
// machine as it is now. Without, it holds copies of all its files, and can be kept.
func (t Tree) Translate(m *render.Minion, here bool) *Translation {
	return t.translate(m, here, nil)
}

// translate is Translate. current is set for states that are run within another's turn.
func (t Tree) translate(m *render.Minion, here bool, current *currentTurn) *Translation {
	tr := &translator{
		highState: &highState{Minion: m}, Translation: &Translation{}, here: here, repositories: map[string]bool{},
		accumulators: map[string][]*accumulator{}, functions: allFunctions(), current: current,
	}
	if current == nil {
		tr.current = &currentTurn{}
		tr.provideChangingFunctions()
	}
	tr.addPythonStates()
	tr.highState = t.gather(m)
	tr.complete = !diag.HasErrors(m.Diagnostics)
	tr.states = tr.expand()
	tr.runsServices = slices.ContainsFunc(tr.states, func(s *state) bool { return s.fullName() == "service.running" })
	tr.link()
	if t.OnlyID != "" {
		tr.keepOnly(t.OnlyID)
	}
	tr.schedule(t.Failhard || jinja.Truth(render.Traverse(m.Config, "failhard", ":", jinja.None)))
	tr.translateStates()
	for _, s := range tr.states {
		s.connect()
	}
	tr.numberFiles()
	tr.KnownSecrets = m.Secrets.Known
	defer m.ScrubFindings()
	if tr.inTurn != nil {
		tr.Types = append(tr.Types, tr.inTurnTypes()...)
	}
	if !here {
		tr.warnOfPillarValues()
	}
	return tr.Translation
}

// translateStates adds the blocks of each state. It starts a new file whenever the SLS changes.
func (t *translator) translateStates() {
	var file *hcl.File
	for i, s := range t.states {
		if i == 0 || s.sls != t.states[i-1].sls {
			file = t.NewFile(cmp.Or(s.sls.Name, "state"))
			file.Comment = "From " + cmp.Or(s.sls.File, "state.single") + "."
		}
		s.file = file
		t.hasPackages = t.hasPackages || s.module == "pkg" || s.module == "pkgrepo"
		s.translate()
	}
}

// numberFiles puts a number before each file's name, since files run in the order of their names.
func (t *translator) numberFiles() {
	digits := max(len(strconv.Itoa(len(t.Files))), 2)
	for i, f := range t.Files {
		f.Name = fmt.Sprintf("%0*d-%s", digits, i+1, f.Name)
	}
	t.addSettings()
}

// addSettings adds the file that has the states run in Salt's order.
func (t *Translation) addSettings() {
	if !slices.ContainsFunc(t.Files, func(f *hcl.File) bool { return f.Raw != nil }) {
		t.NewFile("00-order").Raw = []byte("trueup {\n  order = \"salt\"\n}\n")
	}
}

// fullName returns the state's function with its module, such as "file.managed".
func (s *state) fullName() string { return s.module + "." + s.function }

// translate adds the state's blocks before the run: its own, or the one that works it out in its turn.
func (s *state) translate() {
	defer s.In(s.saltEnv())()
	if s.functions[s.fullName()] == nil {
		s.Refuse(s.at, "The state "+s.fullName(), s.unknownFunctionHint())
		return
	}
	blocks := len(s.file.Blocks)
	findings := len(s.Diagnostics)
	if s.guardsNeedTurn() {
		s.dependsOnMachine()
	}
	if s.checkSlots() && !s.here {
		s.try(s.fillSlots)
	}
	s.addBlocks()
	s.isHidden = s.module == "cmd" && s.blocks != nil && s.blocks[0].Get("sensitive") != ""
	switch {
	case s.lostRequisites != nil:
		s.failInstead(blocks, findings, s.lostRequisites)
	case s.isPreview():
		s.dropPreview(blocks, findings)
		s.ignore("onlyif unless creates")
		s.addInTurnBlock().Set("retry", s.retry())
	case s.here:
		s.failAlone(blocks, findings)
		fallthrough
	default:
		s.guard()
	}
	if s.usesMachine && !s.here && s.work == nil {
		s.warn(s.id+" is frozen as this machine has it now", "Salt would work it out anew in each run, from a command, a file or a slot.")
	}
	s.ignore("reload_modules reload_grains reload_pillar parallel fire_event aggregate check_cmd cmd_opts_exclude")
	s.args.Unread(s.reportUnread)
}

// saltEnv names the environment in which the state finds its files.
func (s *state) saltEnv() string {
	return cmp.Or(s.arg("saltenv", "__env__").Str(), s.sls.Environment)
}

// addBlocks calls the state's function. Before the run, a template that looks at the machine ends there.
func (s *state) addBlocks() {
	formerHook := s.OnLook
	defer func() { s.OnLook = formerHook }()
	s.OnLook = func() {
		s.dependsOnMachine()
		if s.isPreview() {
			jinja.Fail("it is rendered in its turn")
		}
	}
	s.try(func() { s.functions[s.fullName()](s) })
	if s.module == "test" && s.work == nil {
		s.reactAsTest()
	}
	if s.blocks == nil { // requisites and results need a block to refer to
		s.add("assert", "").Set("condition", "true")
	}
}

// try records the failure of do as the state's.
func (s *state) try(do func()) {
	if err := jinja.Try(do); err != nil {
		s.args.Take()
		s.invalid("%s", diag.Sentence(err))
	}
}

func (s *state) unknownFunctionHint() string {
	switch s.module {
	case "salt":
		return "Orchestration needs a master."
	case "mine":
		return "The mine needs a master."
	}
	sameModule := slices.DeleteFunc(Functions(), func(name string) bool { return !strings.HasPrefix(name, s.module+".") })
	return strings.TrimSpace(diag.Suggest(s.fullName(), sameModule))
}

func (s *state) invalid(format string, args ...any) {
	s.Add(diag.Error, s.at, "Invalid "+s.module+"."+s.function, fmt.Sprintf(format, args...))
}

func (s *state) warn(summary, detail string) { s.Add(diag.Warning, s.at, summary, detail) }

func (s *state) label() string {
	if s.fromNames {
		return s.id + ":" + s.name
	}
	return s.id
}

// add adds a block under the state's id. Its argument of the given name, if any, gets the state's name.
func (s *state) add(kind, argument string) *hcl.Block { return s.addFor(kind, argument, s.name) }

// addFor is like add, with another value for the argument. It leaves the argument out if the label says the same.
func (s *state) addFor(kind, argument, value string) *hcl.Block {
	b := s.file.Add(kind, s.Secrets.Known.Scrub(s.label()), "", s.at)
	s.blocks = append(s.blocks, b)
	if argument != "" && value != b.Label {
		b.Set(argument, hcl.Quote(value))
	}
	return b
}

// addPart adds a further block of the state. Its label is the state's, with a suffix.
func (s *state) addPart(kind, word string) *hcl.Block {
	b := s.addHelper(kind, word)
	s.blocks = append(s.blocks, b)
	return b
}

// addHelper adds a block that serves the state's guards or requisites. Other states do not depend on it.
func (s *state) addHelper(kind, word string) *hcl.Block {
	return s.file.Add(kind, s.Secrets.Known.Scrub(s.label())+"_"+word, "", s.at)
}

// failAtRun makes the state fail with a message when it runs, and not when it is translated.
func (s *state) failAtRun(message string) {
	s.args.Take()
	s.add("assert", "").Set("condition", "false").Set("message", hcl.Text(message))
}

// conditional reports whether a guard or a requisite may keep the state from running.
func (s *state) conditional() bool {
	if s.arg("onlyif", "unless", "creates") != nil {
		return true
	}
	return s.edges["onchanges"] != nil || s.edges["onfail"] != nil || s.edges["prereq"] != nil
}

// removes reports whether the state's function is one such as user.absent.
func (s *state) removes() bool { return strings.HasSuffix(s.function, "absent") }

// ensure returns "absent" for a state that removes something, and otherwise no value.
func (s *state) ensure() hcl.Expr { return hcl.When(s.removes(), `"absent"`) }

// expression returns data as HCL.
func expression(v jinja.Value) hcl.Expr {
	switch v := v.(type) {
	case jinja.Str:
		return hcl.Quote(string(v))
	case *jinja.List:
		var items []hcl.Expr
		for _, item := range v.Items {
			items = append(items, expression(item))
		}
		return cmp.Or(hcl.List(items...), "[]")
	case *jinja.Dict:
		var fields []hcl.Field
		for key, value := range v.All() {
			fields = append(fields, hcl.Field{Name: jinja.Text(key), Value: expression(value)})
		}
		return cmp.Or(hcl.Object(fields...), "{}")
	}
	return hcl.Expr(jinja.JSON(v, jinja.JSONStyle{}))
}
