package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

const testSuffix = ".test.hcl"

// TestBlock is a test block.
type TestBlock struct {
	Name string
	// Module is the directory that it tests.
	Module string
	diag.Place

	path string
}

// FindTests lists the tests of the module at opts.Path, or of the one file that it names.
func FindTests(opts Options) ([]TestBlock, []diag.Diagnostic) {
	l := newLoader(opts)
	dir, files, err := hclFiles(l.Files, opts.Path, nil)
	if err != nil {
		return nil, diag.Failure("No tests to run", err)
	}
	var tests []TestBlock
	for _, path := range files {
		if !strings.HasSuffix(path, testSuffix) {
			continue
		}
		for _, b := range l.testBlocks(path) {
			place := diag.Place{File: l.files.DisplayPath(path), Line: b.TypeRange.Start.Line}
			tests = append(tests, TestBlock{Name: b.Labels[0], Module: dir, Place: place, path: path})
		}
	}
	if tests == nil && !l.diags.HasErrors() {
		return nil, diag.Failure("No tests to run", fmt.Errorf("%s has no test block in a *%s file", opts.Path, testSuffix))
	}
	return tests, l.files.Export(l.diags)
}

// testBlocks reads a file of tests. One that holds no test is a file of states.
func (l *loader) testBlocks(path string) (tests []*hclsyntax.Block) {
	body, diags := l.files.ParseBody(path)
	l.report(diags)
	if body == nil || !slices.ContainsFunc(body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == "test" }) {
		return nil
	}
	for _, attr := range body.Attributes {
		l.errorf(attr.NameRange, "Argument outside a block", "A file of tests holds only test blocks.")
	}
	byName := map[string]*hclsyntax.Block{}
	for _, b := range body.Blocks {
		switch {
		case b.Type != "test":
			l.errorf(b.TypeRange, "Unexpected block", "A file of tests holds only test blocks.")
		case !l.checkLabels(b, 1):
		case byName[b.Labels[0]] != nil:
			l.duplicate(fmt.Sprintf("The test %q", b.Labels[0]), byName[b.Labels[0]].DefRange(), b.DefRange())
		default:
			byName[b.Labels[0]] = b
			l.checkTest(b)
			tests = append(tests, b)
		}
	}
	return tests
}

func (l *loader) checkTest(b *hclsyntax.Block) {
	l.checkArgs(&hclsyntax.Body{Attributes: b.Body.Attributes}, "a test", []string{"description", "values", "facts", "files", "inventory", "host", "host_facts", "outputs", "expect_error"})
	for _, inner := range b.Body.Blocks {
		switch {
		case inner.Type != "assert":
			l.errorf(inner.TypeRange, "Unexpected block", "A test can hold only assert blocks.")
		case b.Body.Attributes["expect_error"] != nil:
			l.errorf(inner.TypeRange, "Unexpected block", "States with an error have no values, so a test with expect_error can assert nothing.")
		default:
			l.checkArgs(inner.Body, "an assert", []string{"condition", "error_message"})
			l.require(inner, "condition")
		}
	}
}

// Trial is a module, loaded as one test says.
type Trial struct {
	*Config
	// Faults are those of the module with the test's values, and Broken those of the test itself.
	Faults, Broken hcl.Diagnostics
	// Expected is the error that the test expects, or nil.
	Expected *regexp.Regexp
	block    *hclsyntax.Block
}

// LoadTest loads a test's module, with nothing of this machine but the states.
func LoadTest(opts Options, test TestBlock) *Trial {
	opts.Path = test.Module
	opts.Host = nil
	files := newTestFiles(&opts)
	l := newLoader(opts)
	blocks := l.testBlocks(test.path)
	i := slices.IndexFunc(blocks, func(b *hclsyntax.Block) bool { return b.Labels[0] == test.Name })
	t := &Trial{Config: &Config{Files: l.files, loader: l}}
	if i < 0 {
		t.Broken = lang.Errorf(hcl.Range{}, "Cannot read the test", "%s has changed.", filepath.Base(test.path))
		return t
	}
	t.block = blocks[i]
	values := t.object("values")
	for _, name := range slices.Sorted(maps.Keys(values)) {
		l.Inputs.Values = append(l.Inputs.Values, lang.Entry{Name: name, Value: values[name], Range: t.rangeOf("values")})
	}
	facts := map[string]cty.Value{}
	maps.Copy(facts, t.useInventory())
	maps.Copy(facts, t.object("facts"))
	l.facts.ofTest = l.facts.overUsual(facts, t.rangeOf("facts"))
	if t.block.Body.Attributes["host"] == nil && l.facts.ofTest["groups"].IsKnown() {
		l.Inputs.Self.Name, _ = keyName(l.facts.ofTest["inventory_name"])
		l.Inputs.Self.Address = l.Inputs.Self.Name
		_ = resource.DecodeInto(&l.Inputs.Self.Groups, l.facts.ofTest["groups"]) // what is no list of names gives none
	}
	if err := files.add(t.object("files")); err != nil {
		l.errorf(t.rangeOf("files"), "Invalid files", "%s", diag.Sentence(err))
	}
	t.readExpectation()
	t.Broken = l.diags
	if t.Broken.HasErrors() {
		return t
	}
	l.diags = nil
	t.Config, t.Faults = l.load()
	for name := range values {
		if t.root != nil && t.root.module.variables[name] == nil {
			problem := diag.NotAmong("There is no variable", name, maps.Keys(t.root.module.variables))
			t.Broken = append(t.Broken, lang.Errorf(t.rangeOf("values"), "Unknown variable", "%s", problem)...)
		}
	}
	t.Broken = append(t.Broken, l.facts.lacking...)
	return t
}

func (t *Trial) rangeOf(arg string) hcl.Range {
	if attr := t.block.Body.Attributes[arg]; attr != nil {
		return attr.NameRange
	}
	return t.block.DefRange()
}

func (t *Trial) constant(arg string) cty.Value {
	attr := t.block.Body.Attributes[arg]
	if attr == nil {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	return t.loader.constant(newModule(t.loader.Path), attr).value
}

// object returns the attributes of an argument that is an object.
func (t *Trial) object(arg string) map[string]cty.Value {
	v := t.constant(arg)
	if v.IsMarked() || (v.IsKnown() && !v.IsNull() && !lang.IsMapping(v)) {
		t.loader.errorf(t.rangeOf(arg), "Invalid "+arg, "It must be an object, such as { name = \"value\" }.")
	} else if lang.IsMapping(v) {
		return v.AsValueMap()
	}
	return nil
}

func (t *Trial) readExpectation() {
	if t.block.Body.Attributes["expect_error"] == nil {
		return
	}
	text, _ := keyName(t.constant("expect_error"))
	pattern := regexp.QuoteMeta(text)
	if len(text) > 2 && strings.HasPrefix(text, "/") && strings.HasSuffix(text, "/") {
		pattern = text[1 : len(text)-1]
	}
	var err error
	t.Expected, err = regexp.Compile(pattern)
	if text == "" || t.constant("expect_error").Type() != cty.String {
		err = errors.New("it is a part of the error's text, or a pattern between slashes")
	}
	if err != nil {
		t.loader.errorf(t.rangeOf("expect_error"), "Invalid expect_error", "%s", diag.Sentence(err))
	}
}

// Unmet returns the failure of a test that expects an error, and has had none of that text.
func (t *Trial) Unmet() hcl.Diagnostics {
	return lang.Errorf(t.rangeOf("expect_error"), "The expected error did not come", "No error matches %q.", t.Expected)
}

// GiveOutputs has resources take the test's outputs for their own, as if they had had their turns.
func (t *Trial) GiveOutputs() hcl.Diagnostics {
	l := t.loader
	l.diags = nil
	byAddress := map[string]*Resource{}
	for _, r := range t.Resources {
		byAddress[r.Address] = r
	}
	for address, outputs := range t.object("outputs") {
		var err error
		if r := byAddress[address]; r == nil {
			err = errors.New(strings.TrimSuffix(diag.NotAmong("there is no resource", address, maps.Keys(byAddress)), "."))
		} else {
			err = r.takeOutputs(outputs)
		}
		if err != nil {
			l.errorf(t.rangeOf("outputs"), "Invalid outputs", "%s", diag.Sentence(err))
		}
	}
	l.epoch++
	return l.diags
}

func (r *Resource) takeOutputs(outputs cty.Value) error {
	if outputs.IsMarked() || !lang.IsMapping(outputs) {
		return fmt.Errorf("those of %s must be an object", r.Address)
	}
	r.outputs = map[string]cty.Value{}
	for name, v := range outputs.AsValueMap() {
		field, found := resource.Find(r.Type.Outputs(), name)
		if !found {
			return errors.New(strings.TrimSuffix(diag.NotAmong(r.Address+" has no output", name, slices.Values(resource.Names(r.Type.Outputs()))), "."))
		}
		converted, err := r.instance.scope.files.Memo.Convert(v, field.Type)
		if err != nil {
			return fmt.Errorf("%s.%s: %w", r.Address, name, err)
		}
		if field.Secret {
			converted = r.instance.scope.secrets.Mark(converted)
		}
		r.outputs[name] = converted
	}
	return nil
}
