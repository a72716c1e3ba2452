// Package lang is HCL as trueup speaks it: reading files as people save them, the functions,
// sensitive values, and diagnostics that point at the source. It knows nothing of blocks.
package lang

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"trueup/internal/lang/lazy"
)

// MaxFileSize bounds every file that is read into a value or parsed.
const MaxFileSize = 32 << 20

// Files reads and parses files, and remembers their text so that diagnostics can quote it.
type Files struct {
	fsys    fs.FS
	secrets *Secrets
	cwd     string
	// Elsewhere, if set, reports whether a path belongs to another machine. What a function reads
	// there is unknown.
	Elsewhere func(path string) bool
	// Travel is set for states that are going to another machine, or have come from one.
	Travel Travel
	// RootDir is the directory of the root module.
	RootDir string
	// Assumed takes the place of the machine's answers, as Answers gives them.
	Assumed map[string]json.RawMessage
	answers sync.Map

	// Memo is shared by all that these files evaluate.
	Memo *Memo

	private privateFiles
	// words returns those of the states and their templates.
	words func() map[string]bool

	mu        sync.Mutex
	texts     map[string][]byte
	templates map[string]*template
	scopes    map[scopeKey]*hcl.EvalContext
	// pure returns the functions that read no file, which all scopes share.
	pure func() *hcl.EvalContext
}

// NewFiles returns a Files that finds absolute paths in fsys.
func NewFiles(fsys fs.FS, secrets *Secrets) *Files {
	f := &Files{
		fsys: fsys, secrets: secrets, Memo: &Memo{},
		texts: map[string][]byte{}, templates: map[string]*template{}, scopes: map[scopeKey]*hcl.EvalContext{},
	}
	f.private.states = map[string]Audience{}
	f.private.dirs = map[string]Audience{}
	f.words = sync.OnceValue(f.collectWords)
	f.cwd, _ = os.Getwd()
	if f.cwd == "" {
		f.cwd = "/" // matches no path, so all are shown whole
	}
	f.pure = sync.OnceValue(f.pureFunctions)
	return f
}

// Read returns the bytes of the file at an absolute path.
func (f *Files) Read(path string) ([]byte, error) {
	file, err := f.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return nil, readError(path, err)
	}
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB; copy large files with source", path, MaxFileSize>>20)
	}
	return data, nil
}

func (f *Files) open(path string) (fs.File, error) {
	if err := f.need(path); err != nil {
		return nil, err
	}
	file, err := f.fsys.Open(FSName(path))
	if err != nil {
		return nil, readError(path, err)
	}
	return file, nil
}

// ReadLocal reads a file on this machine, up to MaxFileSize. The file may be a pipe.
func ReadLocal(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, MaxFileSize>>20)
	}
	return data, err
}

// readError names the absolute path, in place of the name that the file has within an fs.FS.
func readError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("read %s: %w", path, err)
}

func (f *Files) remember(name string, text []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.texts[name] = text
}

// Text returns the source that a range covers.
func (f *Files) Text(rng hcl.Range) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return string(rng.SliceBytes(f.texts[rng.Filename]))
}

// Normalize undoes what editors do to a text file: UTF-16, a byte order mark, CRLF or CR, and a missing
// final newline. HCL would keep CRLF in a heredoc, and cannot end one without a newline.
func Normalize(name string, data []byte) ([]byte, hcl.Diagnostics) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return nil, Errorf(LineOf(name, 1), "Unreadable text", "%s.", err)
	}
	if diags := checkUTF8(name, text); diags != nil {
		return nil, diags
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, '\n')
	}
	return text, nil
}

func checkUTF8(name string, text []byte) hcl.Diagnostics {
	if utf8.Valid(text) {
		return nil
	}
	number := 1
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) {
			break
		}
		number++
	}
	return Errorf(LineOf(name, number), "Not UTF-8", "This line holds bytes that are not UTF-8. Save the file as UTF-8.")
}

// ParseBody reads the HCL file at path. The body is nil if the syntax is wrong.
func (f *Files) ParseBody(path string) (*hclsyntax.Body, hcl.Diagnostics) {
	data, err := f.Read(path)
	if err != nil {
		return nil, Errorf(hcl.Range{}, "Cannot read a file", "%s.", err)
	}
	text, diags := Normalize(path, data)
	if diags != nil {
		return nil, diags
	}
	body, diags := f.Memo.parseBody(path, text)
	// What is not remembered is never quoted.
	if (body != nil && hasOnlyStates(body)) || LooksLikeStates(text) {
		f.remember(path, text)
		return body, diags
	}
	return body, hideQuotations(diags)
}

func (m *Memo) parseBody(name string, text []byte) (*hclsyntax.Body, hcl.Diagnostics) {
	lex := func() hclsyntax.Tokens {
		tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos) // the parser reports these
		return tokens
	}
	if diags := checkLimits(text, lex); diags != nil {
		return nil, diags
	}
	file, diags := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, hintEscapes(diags, text)
	}
	body := file.Body.(*hclsyntax.Body)
	m.rewriteBody(body)
	return body, diags
}

// ParseExpression parses a value from the command line or the environment.
func ParseExpression(name, text string) (hclsyntax.Expression, hcl.Diagnostics) {
	lex := func() hclsyntax.Tokens {
		tokens, _ := hclsyntax.LexExpression([]byte(text), name, hcl.InitialPos)
		return tokens
	}
	if diags := checkLimits([]byte(text), lex); diags != nil {
		return nil, diags
	}
	expr, diags := hclsyntax.ParseExpression([]byte(text), name, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags
	}
	return new(Memo).rewrite(expr), diags
}

// Format returns the file at path as it is, and in canonical form.
func (f *Files) Format(path string) (before, after []byte, diags hcl.Diagnostics) {
	before, err := f.Read(path)
	if err != nil {
		return nil, nil, Errorf(hcl.Range{}, "Cannot read a file", "%s.", err)
	}
	if _, diags := f.ParseBody(path); diags.HasErrors() {
		return nil, nil, diags
	}
	text, _ := Normalize(path, before)
	return before, hclwrite.Format(text), nil
}

// EscapeHint is for those who wrote shell or curl syntax where HCL sees a template.
const EscapeHint = ` If this is meant for the shell or another program, write $${ for a literal ${ and %%{ for a literal %{.`

// hintEscapes adds EscapeHint to errors that lie within ${ } or %{ }.
func hintEscapes(diags hcl.Diagnostics, text []byte) hcl.Diagnostics {
	for _, d := range diags {
		if strings.HasPrefix(d.Detail, "Template sequences are not allowed") {
			d.Detail = "A label is literal. To compute a path or a name, give the block a plain label and set path or name."
		} else if d.Subject != nil && inTemplateSequence(text, d.Subject.Start.Byte) && !strings.Contains(d.Detail, "%%{") {
			d.Detail += EscapeHint
		}
	}
	return diags
}

// inTemplateSequence reports whether an unclosed ${ or %{ precedes offset on its line.
func inTemplateSequence(text []byte, offset int) bool {
	before := text[:min(offset, len(text))]
	before = before[lineStart(before):]
	open := max(bytes.LastIndex(before, []byte("${")), bytes.LastIndex(before, []byte("%{")))
	return open >= 0 && !bytes.Contains(before[open:], []byte("}"))
}

// lineStart returns the offset at which the last line of text begins.
func lineStart(text []byte) int { return bytes.LastIndexByte(text, '\n') + 1 }

// Interpolated reports whether rng lies within ${ } or %{ }.
func (f *Files) Interpolated(rng hcl.Range) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return inTemplateSequence(f.texts[rng.Filename], rng.Start.Byte)
}

// scpLike matches git's short form of an SSH URL.
var scpLike = lazy.Regexp(`^[\w.-]+@[\w.-]+:`)

// IsURL reports whether a source of states has to be fetched.
func IsURL(source string) bool {
	return strings.Contains(source, "://") || strings.HasPrefix(source, "git::") || scpLike().MatchString(source)
}

// Ignored reports whether a file is hidden or an editor's backup, and so not one of the states.
func Ignored(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~")
}

// Mention reports whether any of the files that have been read has word in it.
func (f *Files) Mention(word string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, text := range f.texts {
		if bytes.Contains(text, []byte(word)) {
			return true
		}
	}
	return false
}
