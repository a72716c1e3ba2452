package salt

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// An execution function that changes the machine is carried out as the state that does the same, so
// that it is backed up and journalled like any other. It can be called only in a state's turn.

// asState says which state an execution function is.
type asState struct {
	function string
	// parameters are the function's own in order, each as NAME or as NAME=ARGUMENT if the state calls it otherwise.
	parameters string
	// fixed are further arguments of the state, in YAML.
	fixed string
}

var changingFunctions = map[string]asState{
	"alternatives.auto":    {function: "alternatives.auto", parameters: "name"},
	"alternatives.install": {function: "alternatives.install", parameters: "name link path priority"},
	"alternatives.set":     {function: "alternatives.set", parameters: "name path"},
	"apache.a2dismod":      {function: "apache_module.disabled", parameters: "mod=name"},
	"apache.a2dissite":     {function: "apache_site.disabled", parameters: "site=name"},
	"apache.a2enmod":       {function: "apache_module.enabled", parameters: "mod=name"},
	"apache.a2ensite":      {function: "apache_site.enabled", parameters: "site=name"},
	"archive.unzip":        {function: "archive.extracted", parameters: "zip_file=source dest=name", fixed: "{enforce_toplevel: false, overwrite: true, archive_format: zip}"},
	"cp.get_file":          {function: "file.managed", parameters: "path=source dest=name saltenv makedirs"},
	"cp.get_template":      {function: "file.managed", parameters: "path=source dest=name template saltenv makedirs", fixed: "template: jinja"},
	"cron.set_job":         {function: "cron.present", parameters: "user minute hour daymonth month dayweek cmd=name commented comment identifier"},
	"debconf.set_file":     {function: "debconf.set_file", parameters: "path=source saltenv"},
	"environ.setval":       {function: "environ.setenv", parameters: "key=name val=value false_unsets permanent"},
	"file.append":          {function: "file.append", parameters: "path=name args=text"},
	"file.chgrp":           {function: "file.managed", parameters: "path=name group", fixed: "{create: false, replace: false}"},
	"file.chown":           {function: "file.managed", parameters: "path=name user group", fixed: "{create: false, replace: false}"},
	"file.comment":         {function: "file.comment", parameters: "path=name regex char backup"},
	"file.copy":            {function: "file.copy", parameters: "src=source dst=name recurse=- remove_existing=-", fixed: "{force: true, preserve: true}"},
	"file.mkdir":           {function: "file.directory", parameters: "dir_path=name user group mode", fixed: "makedirs: true"},
	"file.remove":          {function: "file.absent", parameters: "path=name"},
	"file.rename":          {function: "file.rename", parameters: "src=source dst=name", fixed: "force: true"},
	"file.replace":         {function: "file.replace", parameters: "path=name pattern repl count flags bufsize append_if_not_found prepend_if_not_found not_found_content backup"},
	"file.set_mode":        {function: "file.managed", parameters: "path=name mode", fixed: "{create: false, replace: false}"},
	"file.symlink":         {function: "file.symlink", parameters: "src=target path=name force"},
	"file.touch":           {function: "file.touch", parameters: "name atime mtime"},
	"file.uncomment":       {function: "file.uncomment", parameters: "path=name regex char backup"},
	"file.write":           {function: "file.managed", parameters: "path=name args=contents"},
	"grains.append":        {function: "grains.list_present", parameters: "key=name val=value convert=- delimiter"},
	"grains.delkey":        {function: "grains.absent", parameters: "key=name force", fixed: "destructive: true"},
	"grains.set":           {function: "grains.present", parameters: "key=name val=value force destructive=- delimiter"},
	"grains.setval":        {function: "grains.present", parameters: "key=name val=value destructive=- refresh_pillar=-", fixed: "force: true"},
	"group.add":            {function: "group.present", parameters: "name gid system"},
	"group.adduser":        {function: "group.present", parameters: "name username=addusers"},
	"group.delete":         {function: "group.absent", parameters: "name"},
	"hosts.add_host":       {function: "host.present", parameters: "ip alias=name"},
	"kmod.load":            {function: "kmod.present", parameters: "mod=name persist"},
	"locale.gen_locale":    {function: "locale.present", parameters: "locale=name"},
	"locale.set_locale":    {function: "locale.system", parameters: "locale=name"},
	"mysql.db_create":      {function: "mysql_database.present", parameters: "name character_set collate"},
	"pip.install":          {function: "pip.installed", parameters: "pkgs requirements bin_env"},
	"pkg.hold":             {function: "pkg.held", parameters: "name pkgs"},
	"pkg.install":          {function: "pkg.installed", parameters: "name refresh fromrepo skip_verify debconf pkgs sources"},
	"pkg.purge":            {function: "pkg.purged", parameters: "name pkgs"},
	"pkg.remove":           {function: "pkg.removed", parameters: "name pkgs"},
	"pkg.unhold":           {function: "pkg.unheld", parameters: "name pkgs"},
	"pkg.upgrade":          {function: "pkg.uptodate", parameters: "refresh"},
	"postgres.db_create":   {function: "postgres_database.present", parameters: "name"},
	"postgres.user_create": {function: "postgres_user.present", parameters: "username=name"},
	"selinux.setsebool":    {function: "selinux.boolean", parameters: "boolean=name value persist"},
	"service.disable":      {function: "service.disabled", parameters: "name"},
	"service.enable":       {function: "service.enabled", parameters: "name"},
	"service.mask":         {function: "service.masked", parameters: "name runtime"},
	"service.start":        {function: "service.running", parameters: "name"},
	"service.stop":         {function: "service.dead", parameters: "name"},
	"service.unmask":       {function: "service.unmasked", parameters: "name runtime"},
	"ssh.set_known_host":   {function: "ssh_known_hosts.present", parameters: "user hostname=name fingerprint key port enc"},
	"sysctl.persist":       {function: "sysctl.present", parameters: "name value config"},
	"timezone.set_zone":    {function: "timezone.system", parameters: "timezone=name"},
	"user.add":             {function: "user.present", parameters: "name uid gid groups home shell unique system fullname"},
	"user.delete":          {function: "user.absent", parameters: "name remove=purge force"},
	"virtualenv.create":    {function: "virtualenv.managed", parameters: "path=name"},
}

// arguments returns the state's arguments for those of a call.
func (f asState) arguments(a jinja.Args) *jinja.Dict {
	args := jinja.AsDict(render.Load(cmp.Or(f.fixed, "{}")))
	named := (&jinja.Dict{}).Update(a.Named)
	for i, parameter := range strings.Fields(f.parameters) {
		own, theirs, _ := strings.Cut(parameter, "=")
		value := a.Get(i, own, nil)
		if own == "args" && len(a.List) > i {
			value = jinja.NewList(a.List[i:]...)
		}
		named.Delete(jinja.Str(own))
		if value != nil && theirs != "-" {
			args.Put(cmp.Or(theirs, own), value)
		}
	}
	return args.Update(named)
}

// stateOf returns the state that carries out a call. What sets the owner or the mode takes a directory too.
func (f asState) stateOf(a jinja.Args) (function string, args *jinja.Dict) {
	args = f.arguments(a)
	if f.function == "file.append" { // unlike the state, the function adds its lines each time
		path := args.Get(jinja.Str("name"))
		text := string((&source{local: jinja.Text(path)}).read())
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		for _, line := range render.NodeOf(&yaml11.Node{}, args.Get(jinja.Str("text"))).Strs() {
			text += line + "\n"
		}
		return "file.managed", (&jinja.Dict{}).Put("name", path).Put("contents", jinja.Str(text))
	}
	if name := args.Get(jinja.Str("name")); args.Get(jinja.Str("create")) != nil && name != nil {
		if !exists(jinja.Text(name)) {
			jinja.Fail("%s does not exist", jinja.Text(name))
		}
		if isDir(jinja.Text(name)) {
			args.Delete(jinja.Str("create"))
			args.Delete(jinja.Str("replace"))
			return "file.directory", args
		}
	}
	return f.function, args
}

// provideChangingFunctions gives the minion the functions that change the machine, except where the tree has its own.
func (t *translator) provideChangingFunctions() {
	functions := map[string]jinja.Func{
		"pkg.refresh_db":           t.refreshPackages,
		"service.systemctl_reload": t.systemctl("daemon-reload"),
		"service.restart":          t.systemctl("restart"),
		"service.reload":           t.systemctl("reload"),
		"service.force_reload":     t.systemctl("force-reload"),
		"state.single": func(a jinja.Args) jinja.Value {
			args := (&jinja.Dict{}).Update(a.Named).Put("name", a.Need(1, "name"))
			args.Delete(jinja.Str("fun"))
			return t.runTree(Tree{States: Single(jinja.Text(a.Need(0, "fun")), args)})
		},
		"state.apply": t.runSLS,
		"state.sls":   t.runSLS,
	}
	states := allFunctions()
	for name, f := range changingFunctions {
		if states[f.function] == nil {
			continue
		}
		functions[name] = func(a jinja.Args) jinja.Value {
			t.needTurn(name)
			result := t.runState(f.stateOf(a))
			if result.Get(jinja.Str("result")) == jinja.Bool(false) {
				jinja.Fail("%s: %s", name, jinja.Text(result.Get(jinja.Str("comment"))))
			}
			if strings.HasPrefix(name, "pkg.") {
				return result.Get(jinja.Str("changes"))
			}
			return jinja.Bool(name != "file.remove" || jinja.Truth(result.Get(jinja.Str("changes"))))
		}
	}
	for name := range functions {
		if t.Has(name) {
			delete(functions, name)
		}
	}
	t.Provide(functions)
}

// needTurn fails unless a state is taking its turn. A file's template that gets here is rendered in that.
func (t *translator) needTurn(function string) resource.Turn {
	t.Look()
	if t.current.turn == nil {
		t.Refuse(t.Here(), "To call "+function+" while the SLS files are rendered", "It would change the machine in a plan too. Make it a state.")
		jinja.Fail("%s cannot be called here", function)
	}
	return t.current.turn
}

func (t *translator) systemctl(verb string) jinja.Func {
	return func(a jinja.Args) jinja.Value {
		words := []string{"systemctl", verb}
		if verb != "daemon-reload" {
			words = append(words, "--", jinja.Text(a.Need(0, "name")))
		}
		t.needTurn("service." + verb)
		result := t.runState("cmd.run", (&jinja.Dict{}).Put("name", jinja.Str(shell(words...))))
		return jinja.Bool(result.Get(jinja.Str("result")) != jinja.Bool(false))
	}
}

func (t *translator) runSLS(a jinja.Args) jinja.Value {
	names := a.Need(0, "mods")
	if text, isText := names.(jinja.Str); isText {
		names = jinja.Strs(strings.Split(strings.ReplaceAll(string(text), " ", ""), ",")...)
	}
	if extra, isGiven := a.Get(len(a.List), "pillar", jinja.None).(*jinja.Dict); isGiven {
		former := jinja.AsDict(jinja.Clone(t.Pillar))
		defer func() { t.Pillar = former }()
		t.Pillar = jinja.AsDict(t.Invoke("slsutil.merge", jinja.Args{List: []jinja.Value{former, extra}}))
	}
	defer t.In(a.Text(len(a.List), "saltenv", ""))()
	return t.runTree(Tree{SLS: jinja.Texts(names)})
}

// Single returns the Tree.States that declare one state.
func Single(function string, args *jinja.Dict) string {
	list := jinja.NewList()
	for key, value := range args.All() {
		list.Items = append(list.Items, (&jinja.Dict{}).Set(key, value))
	}
	id := jinja.Text(cmp.Or(args.Get(jinja.Str("name")), jinja.Value(jinja.Str(function))))
	return render.Dump((&jinja.Dict{}).Put(id, (&jinja.Dict{}).Put(function, list)), true, false)
}

// runState runs one state within the turn that is being taken, and returns its result.
func (t *translator) runState(function string, args *jinja.Dict) *jinja.Dict {
	for _, result := range t.runTree(Tree{States: Single(function, args)}).All() {
		return jinja.AsDict(result)
	}
	return &jinja.Dict{}
}

// runTree runs states within the turn that is being taken, and returns their results.
func (t *translator) runTree(tree Tree) *jinja.Dict {
	turn := t.needTurn("a function of state")
	ctx := t.Context()
	var inner *Translation
	err := t.collectFaults(ctx, func() { inner = tree.translate(t.Minion, true, t.current) })
	outcome := Outcome{Report: event.NewReport("apply")}
	if turn.IsDry() || t.current.isTrial {
		outcome.Report = event.NewReport("plan")
	}
	if err == nil {
		outcome.Before = inner.PackageVersions(ctx, turn.Host())
		outcome.Report.Resources, err = inner.runTranslation(ctx, turn, resource.Parts{Dry: t.current.isTrial})
		outcome.After = inner.PackageVersions(ctx, turn.Host())
	}
	if err != nil {
		jinja.Fail("%v", err)
	}
	return inner.Results(outcome)
}

// checkCall refuses, before the run, what the state that carries out a call would.
func (s *state) checkCall(c call) {
	f, isChanging := changingFunctions[c.function]
	if !isChanging || s.turn != nil || !s.Has(c.function) {
		return
	}
	trial := s.forTurn(nil)
	trial.module, trial.function, _ = strings.Cut(f.function, ".")
	trial.args = render.NodeOf(s.args, f.arguments(c.args))
	for _, arg := range trial.args.Pairs {
		arg.Value.Path = arg.Key.Text
	}
	trial.name = cmp.Or(trial.args.Get("name").Str(), c.function)
	trial.dependsOnMachine()
	trial.translate()
}

// PackageVersions returns the installed versions, if any state is about packages. If they cannot be read, those states say so.
func (t *Translation) PackageVersions(ctx context.Context, h *host.Reader) (versions map[string]string) {
	if manager, err := pkgmgr.For(h, ""); t.hasPackages() && err == nil {
		versions, _ = manager.Installed(ctx)
	}
	return maps.Clone(versions)
}

// refreshPackages is pkg.refresh_db.
func (t *translator) refreshPackages(jinja.Args) jinja.Value {
	t.needTurn("pkg.refresh_db")
	command := cmp.Or(refreshCommands[t.Grain("os_family")], "dnf makecache")
	result := t.runState("cmd.run", (&jinja.Dict{}).Put("name", jinja.Str(command)))
	if result.Get(jinja.Str("result")) == jinja.Bool(false) {
		jinja.Fail("%s", jinja.Text(result.Get(jinja.Str("comment"))))
	}
	return &jinja.Dict{}
}

var refreshCommands = map[string]string{
	"Debian": "apt-get -q update", "Suse": "zypper --non-interactive refresh", "Arch": "pacman -Sy", "Alpine": "apk update",
}
