package lang

import (
	"maps"
	"slices"

	"github.com/hashicorp/go-cty-funcs/cidr"
	"github.com/hashicorp/go-cty-funcs/crypto"
	"github.com/hashicorp/go-cty-funcs/uuid"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	ctyyaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

type functions = map[string]function.Function

// libraryFunctions are those that we take from a library, which behave as Terraform's do.
func libraryFunctions() functions {
	return functions{
		"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc, "log": stdlib.LogFunc,
		"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "parseint": stdlib.ParseIntFunc, "pow": stdlib.PowFunc,
		"signum": stdlib.SignumFunc,

		"chomp": stdlib.ChompFunc, "format": stdlib.FormatFunc, "formatlist": stdlib.FormatListFunc,
		"indent": stdlib.IndentFunc, "join": stdlib.JoinFunc, "lower": stdlib.LowerFunc, "regex": stdlib.RegexFunc,
		"regexall": stdlib.RegexAllFunc, "split": stdlib.SplitFunc, "strrev": stdlib.ReverseFunc,
		"substr": stdlib.SubstrFunc, "title": stdlib.TitleFunc, "trim": stdlib.TrimFunc,
		"trimprefix": stdlib.TrimPrefixFunc, "trimspace": stdlib.TrimSpaceFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"upper": stdlib.UpperFunc,

		"chunklist": stdlib.ChunklistFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc,
		"concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc, "distinct": stdlib.DistinctFunc,
		"element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc, "keys": stdlib.KeysFunc, "merge": stdlib.MergeFunc,
		"range": stdlib.RangeFunc, "reverse": stdlib.ReverseListFunc, "setintersection": stdlib.SetIntersectionFunc,
		"setproduct": checked(stdlib.SetProductFunc, boundedProduct), "setsubtract": stdlib.SetSubtractFunc, "setunion": stdlib.SetUnionFunc,
		"slice": stdlib.SliceFunc, "sort": stdlib.SortFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,

		"csvdecode": stdlib.CSVDecodeFunc, "jsondecode": stdlib.JSONDecodeFunc, "jsonencode": stdlib.JSONEncodeFunc,
		"yamldecode": checked(ctyyaml.YAMLDecodeFunc, boundedYAML), "yamlencode": keepingBytes(ctyyaml.YAMLEncodeFunc),

		"formatdate": stdlib.FormatDateFunc, "timeadd": stdlib.TimeAddFunc,
		"bcrypt": crypto.BcryptFunc, "rsadecrypt": crypto.RsaDecryptFunc, "uuid": uuid.V4Func, "uuidv5": uuid.V5Func,

		"cidrhost": cidr.HostFunc, "cidrnetmask": cidr.NetmaskFunc, "cidrsubnet": cidr.SubnetFunc, "cidrsubnets": cidr.SubnetsFunc,

		"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number), "tostring": stdlib.MakeToFunc(cty.String),
		"tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)), "tomap": stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
		"toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),
	}
}

// pureFunctions are those that do not depend on a module's directory.
func (f *Files) pureFunctions() *hcl.EvalContext {
	all := f.guarded(libraryFunctions(), collectionFunctions(), textFunctions(), encodingFunctions())
	maps.Copy(all, f.secrets.functions())
	all["try"] = tryfunc.TryFunc
	all["can"] = tryfunc.CanFunc
	return &hcl.EvalContext{Functions: all}
}

// guarded merges tables of functions, and keeps each from giving a secret away.
func (f *Files) guarded(tables ...functions) functions {
	all := functions{}
	for _, table := range tables {
		for name, fn := range table {
			all[name] = f.secrets.guard(fn)
		}
	}
	return all
}

type scopeKey struct {
	dir   string
	depth int // of templates within templates
	// marking has the functions mark what they read from a private file.
	marking bool
}

// Functions returns a context with every function, in which relative paths start at dir.
func (f *Files) Functions(dir string) *hcl.EvalContext { return f.functions(scopeKey{dir: dir}) }

// MarkingFunctions is Functions for finding out what is computed from a private file; see PrivateFileAmong.
func (f *Files) MarkingFunctions(dir string) *hcl.EvalContext {
	return f.functions(scopeKey{dir: dir, marking: true})
}

func (f *Files) functions(key scopeKey) *hcl.EvalContext {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.scopes[key] == nil {
		ctx := f.pure().NewChild()
		ctx.Functions = f.guarded(f.fileFunctions(key))
		f.scopes[key] = ctx
	}
	return f.scopes[key]
}

// HasFunction reports whether there is a function of this name.
func (f *Files) HasFunction(name string) bool {
	_, pure := f.pure().Functions[name]
	_, reads := f.Functions("/").Functions[name]
	return pure || reads
}

// FunctionNames lists every function, sorted.
func (f *Files) FunctionNames() []string {
	names := slices.Collect(maps.Keys(f.pure().Functions))
	names = slices.AppendSeq(names, maps.Keys(f.Functions("/").Functions))
	slices.Sort(names)
	return names
}

// ofStrings makes a function of strings. cty deals with unknown and sensitive arguments.
func ofStrings(result cty.Type, names []string, impl func(args []string) (cty.Value, error)) function.Function {
	spec := &function.Spec{
		Type: function.StaticReturnType(result),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			texts := make([]string, len(args))
			for i, arg := range args {
				texts[i] = Text(arg)
			}
			return impl(texts)
		},
	}
	for _, name := range names {
		spec.Params = append(spec.Params, function.Parameter{Name: name, Type: cty.String})
	}
	return function.New(spec)
}

// ofString makes a function from one string to another.
func ofString(name string, impl func(string) (string, error)) function.Function {
	return ofStrings(cty.String, []string{name}, func(args []string) (cty.Value, error) {
		text, err := impl(args[0])
		return ExactString(text), err
	})
}

// ofKnown makes a function whose result is unknown until all of its arguments are wholly known.
func ofKnown(params []function.Parameter, rest *function.Parameter, impl func(args []cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params: params, VarParam: rest,
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			for _, arg := range args {
				if !arg.IsWhollyKnown() {
					return cty.DynamicVal, nil
				}
			}
			return impl(args)
		},
	})
}

// param returns a list of one parameter.
func param(name string, t cty.Type) []function.Parameter {
	return []function.Parameter{{Name: name, Type: t}}
}
