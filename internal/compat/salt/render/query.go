package render

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/lang/lazy"
)

// query is a compiled expression of JMESPath, the language of the filter json_query.
type query func(Value) Value

var queryToken = lazy.Regexp(`\w+|-\d+|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|\[\?|\[\]|\|\||&&|[=!<>]=|\S`)

// Each operator binds more tightly than those with a lower power. A projection takes in those from projectedPower up.
const (
	negationPower  = 45
	projectedPower = 10
)

var queryPowers = map[string]int{"|": 1, "||": 2, "&&": 3, "==": 5, "!=": 5, "<": 5, "<=": 5, ">": 5, ">=": 5, "[]": 9, "[?": 21, ".": 40, "[": 55}

type queryParser struct{ tokens []string }

func jsonQuery(a Args) Value {
	p := &queryParser{tokens: queryToken().FindAllString(Text(a.Need(1, "expr")), 1001)}
	if len(p.tokens) > 1000 {
		Fail("the query is too long")
	}
	q := p.expression(0)
	p.expect("")
	return q(Defined(a.List[0]))
}

func (p *queryParser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *queryParser) next() string {
	token := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return token
}

func (p *queryParser) take(token string) bool { return p.peek() == token && p.next() == token }

func (p *queryParser) expect(token string) {
	if !p.take(token) {
		Fail("%s is not expected in the query", cmp.Or(p.peek(), "the end"))
	}
}

func itself(v Value) Value { return v }

func (p *queryParser) expression(power int) query {
	q := p.operand()
	for queryPowers[p.peek()] > power {
		q = p.operation(q, p.next())
	}
	return q
}

func (p *queryParser) operand() query {
	switch token := p.next(); {
	case token == "@":
		return itself
	case token == "*":
		return p.projection(func(v Value) Value { return onKind(v, isDict, valuesOf) }, 20)
	case token == "!":
		q := p.expression(negationPower)
		return func(v Value) Value { return Bool(!queryTruth(q(v))) }
	case token == "&":
		q := p.expression(0)
		return func(Value) Value { return Func(func(a Args) Value { return q(a.List[0]) }) }
	case token == "(":
		q := p.expression(0)
		p.expect(")")
		return q
	case token == "{":
		return p.selectedDict()
	case token == "[]" || token == "[?" || (token == "[" && p.seesSubscript()):
		return p.operation(itself, token)
	case token == "[":
		items := p.list("]")
		return func(v Value) Value { return onKind(v, isGiven, items) }
	case len(token) > 1 && token[0] == '\'':
		return func(Value) Value { return Str(strings.ReplaceAll(token[1:len(token)-1], `\'`, "'")) }
	case len(token) > 1 && token[0] == '`':
		return func(Value) Value { return Load(strings.Trim(token, "`")) }
	case p.take("("):
		args := p.list(")")
		return func(v Value) Value { return queryFunction(token, Args{List: Items(args(v))}) }
	default:
		key := queryKey(token)
		return func(v Value) Value {
			return onKind(v, isDict, func(v Value) Value { return cmp.Or(AsDict(v).Get(key), None) })
		}
	}
}

func queryKey(token string) Value {
	if len(token) > 1 && token[0] == '"' {
		return Load(token)
	}
	if token == "" || !strings.ContainsAny(strings.ToLower(token[:1]), lowercase+"_") {
		Fail("%s is not expected in the query", cmp.Or(token, "the end"))
	}
	return Str(token)
}

func isGiven(v Value) bool { return v != None }

func valuesOf(d Value) Value { return mapItems(d, AsDict(d).Get) }

// onKind applies a query to a value of some kind. Any other gives None.
func onKind(v Value, isOfKind func(Value) bool, q query) Value {
	if !isOfKind(v) {
		return None
	}
	return q(v)
}

// queryTruth differs from Python's in that 0 is true.
func queryTruth(v Value) bool { return Truth(v) || v == Int(0) || v == Float(0) }

func (p *queryParser) list(end string) query {
	var items []query
	for !p.take(end) {
		items = append(items, p.expression(0))
		p.take(",")
	}
	return func(v Value) Value {
		list := NewList()
		for _, item := range items {
			list.Items = append(list.Items, item(v))
		}
		return list
	}
}

func (p *queryParser) selectedDict() query {
	var keys []Value
	var values []query
	for !p.take("}") {
		keys = append(keys, queryKey(p.next()))
		p.expect(":")
		values = append(values, p.expression(0))
		p.take(",")
	}
	return func(v Value) Value {
		return onKind(v, isGiven, func(v Value) Value {
			d := &Dict{}
			for i, key := range keys {
				d.Set(key, values[i](v))
			}
			return d
		})
	}
}

func (p *queryParser) seesSubscript() bool {
	_, err := strconv.Atoi(p.peek())
	return err == nil || p.peek() == "*" || p.peek() == ":"
}

// operation parses what follows an operator.
func (p *queryParser) operation(left query, operator string) query {
	ofList := func(q query) query { return func(v Value) Value { return onKind(left(v), isList, q) } }
	switch operator {
	case "[]":
		return p.projection(ofList(func(v Value) Value {
			flat := NewList()
			for _, item := range Items(v) {
				flat.Items = append(flat.Items, listOf(item).Items...)
			}
			return flat
		}), queryPowers[operator])
	case "[?":
		test := p.expression(0)
		p.expect("]")
		return p.projection(ofList(func(v Value) Value { return keepItems(v, func(item Value) bool { return queryTruth(test(item)) }) }), queryPowers[operator])
	case "[":
		return p.subscript(ofList)
	case ".":
		if p.take("*") {
			return p.projection(func(v Value) Value { return onKind(left(v), isDict, valuesOf) }, 20)
		}
	}
	right := p.expression(queryPowers[operator])
	return func(v Value) Value {
		first := left(v)
		switch operator {
		case ".", "|":
			return right(first)
		case "||", "&&":
			if queryTruth(first) == (operator == "||") {
				return first
			}
			return right(v)
		}
		return queryComparison(first, operator, right(v))
	}
}

func queryComparison(a Value, operator string, b Value) Value {
	if operator == "==" || operator == "!=" {
		return Bool(Equal(a, b) == (operator == "=="))
	}
	var order int
	if Try(func() { order = Compare(a, b) }) != nil {
		return None
	}
	return Bool(strings.Contains(operator, string("<=>"[order+1])))
}

func (p *queryParser) subscript(ofList func(query) query) query {
	if p.take("*") {
		p.expect("]")
		return p.projection(ofList(itself), 20)
	}
	bounds := []Value{None}
	for !p.take("]") {
		if p.take(":") {
			bounds = append(bounds, None)
		} else {
			bounds[len(bounds)-1] = Int(must(strconv.Atoi(p.next())))
		}
	}
	if len(bounds) == 1 {
		return ofList(func(v Value) Value { return cmp.Or(itemAt(listOf(v), AsInt(bounds[0])), None) })
	}
	return p.projection(ofList(func(v Value) Value { return Slice(v, bounds[0], bounds[1], append(bounds, None)[2]) }), 20)
}

// projection applies the rest of a path to each item of a list, and drops what gives None.
func (p *queryParser) projection(list query, power int) query {
	var each query = itself
	if queryPowers[p.peek()] >= projectedPower {
		p.take(".")
		each = p.expression(power)
	}
	return func(v Value) Value {
		return onKind(list(v), isList, func(v Value) Value { return keepItems(mapItems(v, each), isGiven) })
	}
}

var queryTotals = map[string]Func{"min": extreme(slices.MinFunc), "max": extreme(slices.MaxFunc), "avg": average}

func queryFunction(name string, a Args) Value {
	v := a.Need(0, "value")
	switch name {
	case "length":
		return Int(len(Items(v)))
	case "keys":
		return NewList(Items(AsDict(v))...)
	case "values":
		return valuesOf(v)
	case "contains":
		return Bool(Contains(v, a.Need(1, "search")))
	case "starts_with", "ends_with":
		return Method(Str(AsText(v)), strings.Replace(name, "_", "", 1))(Args{List: a.List[1:]})
	case "join":
		return Str(Join(Texts(a.Need(1, "list")), AsText(v)))
	case "reverse":
		return Slice(v, None, None, Int(-1))
	case "min", "max", "avg":
		return onKind(v, Truth, func(Value) Value {
			return queryTotals[name](a)
		})
	case "sort", "sort_by":
		key, hasKey := a.Get(1, "", None).(Func)
		if !hasKey {
			key = first
		}
		return NewList(slices.SortedStableFunc(slices.Values(Items(v)), func(x, y Value) int {
			return Compare(key(Args{List: []Value{x}}), key(Args{List: []Value{y}}))
		})...)
	case "not_null":
		return append(keepItems(NewList(a.List...), isGiven).Items, None)[0]
	}
	return fail("the function " + name + " of json_query is not supported")
}
