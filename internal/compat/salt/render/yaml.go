package render

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

// Load reads YAML or JSON into plain dicts, or fails as a template does.
func Load(text string) jinja.Value {
	v := LoadOrdered(text)
	forgetOrder(v)
	return v
}

// LoadOrdered is Load with ordered dicts, as the pillar has.
func LoadOrdered(text string) jinja.Value { return jinja.FromYAML(parseYAML(text), true) }

// LoadStandard is Load without Salt's rule that a number with a leading zero is decimal.
func LoadStandard(text string) jinja.Value {
	v := jinja.FromYAML(parseYAML(text), false)
	forgetOrder(v)
	return v
}

func parseYAML(text string) *yaml11.Node {
	var findings yaml11.Findings
	n := findings.Parse(yaml11.Source{Text: []byte(text)})
	if n == nil {
		problem := findings.Diagnostics[0]
		jinja.Fail("line %d of the YAML that is loaded here: %s", problem.Line, problem.Detail)
	}
	return n
}

func forgetOrder(v jinja.Value) {
	switch v := v.(type) {
	case *jinja.List:
		for _, item := range v.Items {
			forgetOrder(item)
		}
	case *jinja.Dict:
		v.Ordered = false
		for _, item := range v.All() {
			forgetOrder(item)
		}
	}
}

// Dump writes YAML in one line or in blocks, without folding a long line and without the last newline.
func Dump(v jinja.Value, flow, sorted bool) string {
	return yamlStyle{flow: jinja.Bool(flow), sortPlain: sorted, sortOrdered: sorted, unicode: true, width: math.MaxInt, step: 2}.dump(v)
}

// saltYAML is the style of Salt's filter yaml.
func saltYAML(flow jinja.Value) yamlStyle {
	return yamlStyle{flow: flow, sortPlain: true, unicode: true, width: 80, step: 2}
}

// serializedYAML is what Salt's serializer makes of a value, with PyYAML's options.
func serializedYAML(v jinja.Value, options jinja.Args) string {
	sorted := options.Flag(byNameOnly, "sort_keys", true)
	style := yamlStyle{
		flow: options.Get(byNameOnly, "default_flow_style", jinja.None), sortPlain: sorted, sortOrdered: sorted,
		unicode: options.Flag(byNameOnly, "allow_unicode", false), width: options.Int(byNameOnly, "width", 80), step: options.Int(byNameOnly, "indent", 2),
	}
	if style.step < 2 || style.step > 9 {
		style.step = 2
	}
	if style.width < 0 {
		style.width = math.MaxInt
	}
	style.explicitStart = options.Flag(byNameOnly, "explicit_start", false)
	if options.Flag(byNameOnly, "explicit_end", false) {
		return style.dump(v) + "\n..."
	}
	return style.dump(v)
}

// yamlStyle lays YAML out as libyaml does, so that a file which Salt has written stays as it is.
type yamlStyle struct {
	// flow is None to write only the innermost lists and dicts in brackets.
	flow                   jinja.Value
	sortPlain, sortOrdered bool
	unicode, explicitStart bool
	// width is the column after which a line is folded, and step the indentation of each level.
	width, step int
}

type yamlWriter struct {
	yamlStyle
	out    strings.Builder
	column int
	// afterSpace means that no space is needed before the next word. isFresh means that the line has only indentation and dashes.
	afterSpace, isFresh bool
}

// yamlPlace is where a value stands.
type yamlPlace struct {
	// indent is that of the collection around it, or -1.
	indent, depth          int
	inFlow, isKey, inValue bool
}

func (s yamlStyle) dump(v jinja.Value) string {
	w := &yamlWriter{yamlStyle: s, afterSpace: true, isFresh: true}
	if s.explicitStart {
		w.write("---")
	}
	w.value(v, yamlPlace{indent: -1})
	return w.out.String()
}

func (w *yamlWriter) write(text string) {
	w.out.WriteString(text)
	w.column += utf8.RuneCountInString(text)
	w.afterSpace = false
	w.isFresh = false
	if w.out.Len() > 32<<20 {
		jinja.Fail("the YAML has grown past the limit of 32 MiB")
	}
}

func (w *yamlWriter) word(text string) {
	if !w.afterSpace {
		w.write(" ")
	}
	w.write(text)
}

func (w *yamlWriter) newline() {
	w.out.WriteByte('\n')
	w.column = 0
	w.isFresh = true
	w.afterSpace = true
}

func (w *yamlWriter) indentTo(indent int) {
	if !w.isFresh || w.column > indent || (w.column == indent && !w.afterSpace) {
		w.newline()
	}
	w.write(strings.Repeat(" ", indent-w.column))
	w.afterSpace = true
	w.isFresh = true
}

// mark starts an entry of a block with a sign, after which a nested block may begin in the same line.
func (w *yamlWriter) mark(sign string, indent int) {
	w.indentTo(indent)
	w.write(sign)
	w.isFresh = true
}

func (w *yamlWriter) value(v jinja.Value, at yamlPlace) {
	switch v := jinja.Defined(v).(type) {
	case *jinja.List:
		w.collection(nil, v.Items, at)
	case *jinja.Dict:
		keys := jinja.SortedKeys(v, (v.Ordered && w.sortOrdered) || (!v.Ordered && w.sortPlain))
		values := make([]jinja.Value, len(keys))
		for i, key := range keys {
			values[i] = v.Get(key)
		}
		w.collection(append([]jinja.Value{}, keys...), values, at)
	case jinja.Str:
		w.text(string(v), at)
	default:
		w.word(yamlScalar(v))
	}
}

// yamlScalar spells a number, a boolean or None.
func yamlScalar(v jinja.Value) string {
	text := jinja.JSON(v, jinja.JSONStyle{})
	if _, isFloat := v.(jinja.Float); isFloat && !strings.Contains(text, ".") {
		return strings.NewReplacer("e", ".0e", "inf", ".inf", "nan", ".nan").Replace(text)
	}
	return text
}

// collection writes a dict, or a list if keys is nil.
func (w *yamlWriter) collection(keys, values []jinja.Value, at yamlPlace) {
	inner := yamlPlace{indent: max(at.indent, 0) + w.step, depth: jinja.Deeper(at.depth)}
	isInnermost := true
	for _, v := range values {
		isInnermost = isInnermost && !isDict(v) && !isList(v)
	}
	if at.inFlow || len(values) == 0 || jinja.Truth(w.flow) || (w.flow == jinja.None && isInnermost) {
		inner.inFlow = true
		w.bracketed(keys, values, inner)
		return
	}
	if at.indent < 0 || (keys == nil && at.inValue && !w.isFresh) { // a list is not indented below its key
		inner.indent = max(at.indent, 0)
	}
	for i, v := range values {
		switch {
		case keys == nil:
			w.mark("-", inner.indent)
		case isSimpleKey(keys[i]):
			w.indentTo(inner.indent)
			w.key(keys[i], inner)
		default:
			w.mark("?", inner.indent)
			w.value(keys[i], inner)
			w.mark(":", inner.indent)
		}
		inner.inValue = keys != nil
		w.value(v, inner)
	}
}

func isSimpleKey(key jinja.Value) bool {
	return !isList(key) && len(jinja.Text(key)) <= 128 && !strings.Contains(jinja.Text(key), "\n")
}

func (w *yamlWriter) key(key jinja.Value, at yamlPlace) {
	at.isKey = true
	w.value(key, at)
	w.write(":")
}

func (w *yamlWriter) bracketed(keys, values []jinja.Value, inner yamlPlace) {
	brackets := "{}"
	if keys == nil {
		brackets = "[]"
	}
	w.word(brackets[:1])
	w.afterSpace = true
	for i, v := range values {
		if i > 0 {
			w.write(",")
		}
		if w.column > w.width {
			w.indentTo(inner.indent)
		}
		if keys != nil && isSimpleKey(keys[i]) {
			w.key(keys[i], inner)
		} else if keys != nil {
			w.word("?")
			w.value(keys[i], inner)
			w.word(":")
		}
		w.value(v, inner)
	}
	w.write(brackets[1:])
}

func (w *yamlWriter) text(s string, at yamlPlace) {
	quote := ""
	switch {
	case !utf8.ValidString(s):
		w.word(`!!binary "` + encodeBase64(s) + `"`)
		return
	case strings.Contains(s, " \n") || strings.Contains(s, "\n ") || strings.ContainsFunc(s, w.needsEscape):
		quote = `"`
	case needsQuotes(s, at.inFlow):
		quote = "'"
	}
	indent := max(at.indent, 0) + w.step
	w.word(quote)
	chars := []rune(s)
	for i, c := range chars {
		isInside := i > 0 && i < len(chars)-1
		switch {
		case c == ' ' && isInside && !at.isKey && w.column > w.width && chars[i-1] != ' ' && (chars[i+1] != ' ' || quote == `"`):
			w.indentTo(indent)
			if chars[i+1] == ' ' {
				w.write(`\`)
			}
		case quote == `"`:
			w.write(w.escaped(c))
		case c == '\n': // within single quotes, a line break counts only if an empty line follows it
			w.newline()
			if i == len(chars)-1 || chars[i+1] != '\n' {
				w.newline()
				w.indentTo(indent)
			}
		case c == '\'' && quote == "'":
			w.write("''")
		default:
			w.write(string(c))
		}
	}
	w.write(quote)
}

func (s yamlStyle) needsEscape(c rune) bool {
	if c == '\n' || (c >= ' ' && c <= '~') {
		return false
	}
	return !s.unicode || c < 0xa0 || c > 0xfffd || c == 0xfeff || c == 0x2028 || c == 0x2029
}

var yamlEscapes = map[rune]string{
	0: `\0`, '\a': `\a`, '\b': `\b`, '\t': `\t`, '\n': `\n`, '\v': `\v`, '\f': `\f`, '\r': `\r`, 0x1b: `\e`,
	'"': `\"`, '\\': `\\`, 0x85: `\N`, 0x2028: `\L`, 0x2029: `\P`,
}

// escaped spells a character within double quotes.
func (s yamlStyle) escaped(c rune) string {
	switch {
	case yamlEscapes[c] != "" || !s.needsEscape(c):
		return cmp.Or(yamlEscapes[c], string(c))
	case c == 0xa0:
		return `\_`
	case c <= 0xff:
		return fmt.Sprintf(`\x%02X`, c)
	case c <= 0xffff:
		return fmt.Sprintf(`\u%04X`, c)
	}
	return fmt.Sprintf(`\U%08X`, c)
}

func doubleQuoted(text string) string {
	var out strings.Builder
	for _, c := range text {
		out.WriteString(yamlStyle{}.escaped(c))
	}
	return `"` + out.String() + `"`
}

func singleQuoted(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

var (
	// otherType matches the dates, times and numbers that PyYAML knows and yaml11 leaves as text.
	otherType = lazy.Regexp(`^(=|<<|[-+]?[1-9][\d_]*|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|\d{4}-\d\d-\d\d|` +
		`\d{4}-\d\d?-\d\d?([Tt]| +)\d\d?:\d\d:\d\d(\.\d*)?( *(Z|[-+]\d\d?(:\d\d)?))?)$`)
	yamlSyntax = lazy.Regexp(`^([] #,[{}&*!|>'"%@` + "`" + `]|---|\.\.\.|[-?]( |$))|:( |$)| #| $|\n`)
)

// needsQuotes reports whether YAML would read a text without quotes as anything but that text.
func needsQuotes(s string, inFlow bool) bool {
	return yaml11.Resolve(s) != yaml11.String || otherType().MatchString(s) || yamlSyntax().MatchString(s) ||
		(inFlow && strings.ContainsAny(s, ",[]{}?:"))
}
