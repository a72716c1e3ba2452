package config

import (
	"github.com/zclconf/go-cty/cty"

	"trueup/engine/internal/usertype"
	"trueup/internal/lang"
)

// commandsArg stands among a resource's arguments for the commands of its type.
const commandsArg = "its type's commands"

// userArg evaluates an argument of a type block's resource, as a variable is for a module call.
func (i *instance) userArg(name string) result {
	if i.arguments == nil {
		i.arguments = i.scope.newScope(i.block.user.arguments, i)
	}
	return i.arguments.variable(name, forValue)
}

// labelInput is what an argument with label = true has if the block gives it nothing.
func (i *instance) labelInput() input {
	return input{result: valueOf(lang.ExactString(i.block.label())), rng: i.block.LabelRanges[0]}
}

// lacks is the value of an argument that has no default and is not given. A removal needs only those that name the thing.
func (i *instance) lacks(v *variable) result {
	if i.block.attr(usertype.Ensure) == nil {
		return failure() // reported when the module was read
	}
	fields := i.block.kind.Args()
	ensure := i.arg(fields[len(fields)-1])
	if text, isKnown := keyName(ensure.value); !isKnown || (text == usertype.Absent && !v.identity) {
		return result{value: cty.NullVal(cty.DynamicPseudoType), failed: ensure.failed}
	}
	i.scope.require(i.block.Block, v.Labels[0])
	return failure()
}

// commandsOf returns a type's commands as they are for the blocks of this scope. They have the values of
// the nearest call of the module that defines the type, or else, as for a types block, its defaults.
func (s *scope) commandsOf(t *userType) *Resource {
	home := s
	for home.module.path != t.home.path && home.call != nil {
		home = home.call.scope
	}
	if home.module.path != t.home.path {
		home = s.libraryScope(t.home)
	}
	if home.commands == nil {
		home.commands = map[*userType]*Resource{}
	}
	if home.commands[t] == nil {
		inst := &instance{scope: home, block: t.commands, address: home.prefix + "type." + t.def.Name}
		home.commands[t] = &Resource{Address: inst.address, Type: t.commands.kind, Range: t.DefRange(), instance: inst}
	}
	return home.commands[t]
}

// libraryScope returns the one instance of a module that a types block has brought in.
func (l *loader) libraryScope(m *module) *scope {
	if l.libraryScopes[m] == nil {
		l.libraryScopes[m] = l.newScope(m, nil)
	}
	return l.libraryScopes[m]
}

// addCommands completes the decoding of a type block's resource. Late commands make it late.
func (r *Resource) addCommands(d *decoding) {
	commands := r.instance.scope.commandsOf(r.instance.block.user).decode()
	d.add(commands.shape)
	if commands.known.Late != nil {
		d.known.Late = append(d.known.Late, commandsArg)
		d.lateReads = union(d.lateReads, commands.lateReads)
	}
	l := r.instance.scope.loader
	d.binding.(*usertype.Binding).Complete(usertype.Setting{
		Commands: commands.binding.Resource().(*usertype.Commands), Address: r.Address, RootDir: l.rootDir, OutputsRead: r.outputsRead, Secrets: l.secrets,
	})
}

// holdsSecret reports whether a known secret is part of a value, as a password is of a URL.
func (l *loader) holdsSecret(v cty.Value) bool {
	for _, part := range cty.DeepValues(v) {
		if part.Type() == cty.String && !part.IsNull() && l.secrets.Scrub(lang.Text(part)) != lang.Text(part) {
			return true
		}
	}
	return false
}
