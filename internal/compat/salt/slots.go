package salt

import (
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
)

const slotPrefix = "__slot__:salt:"

// slot is an argument such as __slot__:salt:user.info(bob).home ~ /bin, which a function gives in the state's turn.
type slot struct {
	function string
	args     jinja.Args
	// key leads into the function's result, and suffix is added to one that is text.
	key, suffix string
}

// parseSlot returns nil for a text that is no slot, which Salt then takes as it is.
func parseSlot(text string) *slot {
	call, isSlot := strings.CutPrefix(text, slotPrefix)
	function, rest, isCall := strings.Cut(call, "(")
	if !isSlot || !isCall {
		return nil
	}
	parsed := &slot{function: strings.TrimSpace(function), args: jinja.Args{Named: &jinja.Dict{}}}
	rest, isClosed := parsed.readArguments(rest)
	if !isClosed {
		return nil
	}
	key, suffix, _ := strings.Cut(rest, "~")
	parsed.key = strings.TrimPrefix(strings.TrimSpace(key), ".")
	parsed.suffix = strings.TrimSpace(suffix)
	return parsed
}

// readArguments reads up to the closing bracket, and returns what follows it. As in Salt, every
// argument is text, and white space outside quotes is dropped.
func (s *slot) readArguments(text string) (rest string, isClosed bool) {
	var (
		word, name string
		quote      rune
		depth      int
		escaped    bool
	)
	for i, c := range text {
		switch {
		case escaped:
			if quote != 0 && c != quote && c != '\\' {
				word += `\`
			}
			word += string(c)
			escaped = false
		case c == '\\':
			escaped = true
		case c == quote:
			quote = 0
		case quote != 0:
			word += string(c)
		case c == '"' || c == '\'':
			quote = c
		case c == ' ' || c == '\t' || c == '\n':
		case depth == 0 && c == '=':
			name = word
			word = ""
		case depth == 0 && (c == ',' || c == ')'):
			s.add(name, word)
			if c == ')' {
				return text[i+1:], true
			}
			name = ""
			word = ""
		default:
			depth += strings.Count("([{", string(c)) - strings.Count(")]}", string(c))
			word += string(c)
		}
	}
	return "", false
}

func (s *slot) add(name, word string) {
	if name != "" {
		s.args.Named.Put(name, jinja.Str(word))
	} else if word != "" {
		s.args.List = append(s.args.List, jinja.Str(word))
	}
}

func (s *slot) value(m *render.Minion) jinja.Value {
	value := m.Invoke(s.function, s.args)
	if s.key != "" {
		value = render.Traverse(value, s.key, ".", jinja.None)
	}
	if text, isText := value.(jinja.Str); isText {
		return text + jinja.Str(s.suffix)
	}
	return value
}

// eachSlot calls visit for the slots within a node, as deep as Salt looks for them.
func eachSlot(n *yaml11.Node, depth int, visit func(*yaml11.Node, *slot)) {
	if found := parseSlot(n.Text); n.Is(yaml11.String) && found != nil {
		visit(n, found)
	}
	if depth == 0 {
		return
	}
	for _, item := range n.Items {
		eachSlot(item, depth-1, visit)
	}
	for _, pair := range n.Pairs {
		eachSlot(pair.Value, 0, visit)
	}
}

// slots calls visit for each slot of the state's own arguments, and of its name.
func (s *state) slots(visit func(*yaml11.Node, *slot)) {
	name := s.args.Like(yaml11.String, s.name)
	eachSlot(name, 0, visit)
	s.name = name.Text
	for _, arg := range s.args.Pairs {
		switch key := arg.Key.Text; {
		case key == "name" && !s.fromNames && parseSlot(arg.Value.Text) != nil:
			arg.Value.Text = s.name
		case key != "name" && key != "names" && key != "onlyif" && key != "unless" && !isRequisite(key):
			eachSlot(arg.Value, 2, visit)
		}
	}
}

// checkSlots notes that the state has slots, and refuses one whose function is not supported.
func (s *state) checkSlots() (hasSlots bool) {
	s.slots(func(n *yaml11.Node, found *slot) {
		hasSlots = true
		s.dependsOnMachine()
		s.requireFunction(found.function, n.Place)
	})
	return hasSlots
}

// fillSlots puts each slot's value in its place.
func (s *state) fillSlots() { s.slots(s.fillSlot) }

func (s *state) fillSlot(n *yaml11.Node, found *slot) {
	s.dependsOnMachine()
	*n = *render.NodeOf(n, found.value(s.Minion))
}
