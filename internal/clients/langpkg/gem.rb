# Inspects or changes the gems of the Ruby that runs it. REQUEST is set by the caller; see script.go.
unless defined?(Gem::Specification)
  puts JSON.generate(no_tool: true)
  exit REQUEST["action"] == "inspect"
end
require "digest"
require "uri"

OPTIONS = REQUEST["options"]
DIRECTORY = REQUEST["place"]["directory"]
DECLARED = (REQUEST["declared"] || []) + REQUEST["wants"]

# Some distributions send gems elsewhere by giving the command a default option.
def configured(option)
  "#{Gem.configuration["gem"]} #{Gem.configuration["install"]}"[/--#{option}[= ](\S+)/, 1]
end

def choose_home
  return DIRECTORY unless DIRECTORY.empty?
  usual = configured("install-dir") || Gem.configuration.home || Gem.dir
  Process.euid.zero? || File.writable?(usual) ? usual : Gem.user_dir
end

HOME = choose_home
BIN = (HOME == configured("install-dir") && configured("bindir")) || Gem.bindir(HOME)
# What root has installed for itself is not there for the machine's other users.
ENV["GEM_PATH"] = ([HOME] | (Gem.path - [Gem.user_dir])).join(":")
ENV["GEM_HOME"] = HOME
Gem.clear_paths

def configure_index
  Gem.configuration.ssl_ca_cert = OPTIONS["ca_file"] unless OPTIONS["ca_file"].empty?
  # The cache of an index's answers is in the user's home, and a plan writes nothing.
  Gem::Source.prepend(Module.new { define_method(:update_cache?) { false } })
  return if OPTIONS["index"].empty?
  index = URI(OPTIONS["index"].sub(%r{/?\z}, "/"))
  (OPTIONS["logins"] || []).each do |login|
    index.user = URI.encode_www_form_component(login["username"])
    index.password = URI.encode_www_form_component(login["password"]) unless login["password"].empty?
  end
  Gem.sources = [index.to_s]
end

def requirement_of(want)
  Gem::Requirement.new(want["version"].empty? ? ">= 0.a" : want["version"].split(","))
end

def all_specs
  $all_specs ||= Gem::Specification.to_a.group_by(&:name)
end

def installed(name)
  all_specs.fetch(name, []).sort_by(&:version).reverse
end

def own?(spec)
  !spec.default_gem? && File.identical?(spec.base_dir, HOME)
end

def damage(spec)
  return [] unless own?(spec)
  paths = [spec.full_gem_path] + spec.executables.flat_map { |name| [spec.bin_file(name), File.join(BIN, name)] }
  faults = paths.reject { |path| File.exist?(path) }.first(1).map { |path| "#{path} is missing" }
  faults << "#{spec.name} has no built extensions" if spec.missing_extensions?
  faults
end

def lacks(spec, seen)
  return [] if seen.include?(spec) || !own?(spec) || OPTIONS["no_dependencies"]
  seen << spec
  spec.runtime_dependencies.flat_map do |need|
    found = installed(need.name).find { |other| need.requirement.satisfied_by?(other.version) }
    found ? damage(found) + lacks(found, seen) : ["#{need.name} #{need.requirement}, which #{spec.name} needs, is missing"]
  end
end

# Returns the newest acceptable version that runs on this Ruby, if it is above `floor`.
def find_newest(want, floor)
  $index ||= Gem::SpecFetcher.fetcher.available_specs(OPTIONS["prereleases"] ? :complete : :released)
  lists, problems = $index
  raise problems.first.error unless problems.empty?
  $offers ||= lists.flat_map { |source, tuples| tuples.map { |tuple| [tuple, source] } }.group_by { |tuple, _| tuple.name }
  offers = $offers.fetch(want["name"]) { raise "it has no such gem" }
  offers = offers.select { |tuple, _| tuple.version > floor && requirement_of(want).satisfied_by?(tuple.version) }
  best, = offers.sort_by { |tuple, _| tuple.version }.reverse.find do |tuple, source|
    spec = source.fetch_spec(tuple)
    Gem::Platform.installable?(spec) && spec.required_ruby_version.satisfied_by?(Gem.ruby_version)
  end
  best&.version&.to_s
end

def leaving?(spec)
  DECLARED.any? { |want| want["absent"] && want["name"] == spec.name && requirement_of(want).satisfied_by?(spec.version) }
end

# `coming` is the Requirement of a version that is about to be installed, if there is one.
def refuse_removal(specs, coming)
  foreign = specs.find { |spec| !own?(spec) }
  if foreign
    whose = foreign.default_gem? ? "is a default gem, and part of Ruby" : "in #{foreign.base_dir} is the system's"
    return "#{foreign.name} #{foreign.version} #{whose}, so it is not removed; name the other versions in `version`"
  end
  return if OPTIONS["force"] || specs.empty?
  name = specs.first.name
  staying = (installed(name) - specs).map(&:version) + (coming ? coming.requirements.map(&:last) : [])
  users = all_specs.values.flatten.reject { |other| leaving?(other) || !(DIRECTORY.empty? || own?(other)) }.select do |other|
    other.runtime_dependencies.any? do |need|
      need.name == name && specs.any? { |spec| need.requirement.satisfied_by?(spec.version) } &&
        staying.none? { |version| need.requirement.satisfied_by?(version) }
    end
  end
  "#{name} is needed by #{users.map(&:full_name).join(", ")}; declare that absent too, or set force = true" unless users.empty?
end

# Returns the Status, the versions that are to go, and the one that counts as installed.
def examine(want)
  specs = installed(want["name"])
  specs = specs.select { |spec| own?(spec) } unless DIRECTORY.empty?
  matching = specs.select { |spec| requirement_of(want).satisfied_by?(spec.version) }
  spec = matching.first
  status = { installed: (spec || specs.first)&.version.to_s, matches: !spec.nil? }
  if spec && !want["absent"]
    status[:faults] = damage(spec) + lacks(spec, [])
    status[:fingerprint] = Digest::SHA256.file(spec.cache_file).hexdigest if !want["from"].empty? && File.readable?(spec.cache_file)
    begin
      status[:newest] = find_newest(want, spec.version) if want["latest"]
    rescue StandardError => problem
      status[:unreachable] = "ask the index for #{want["name"]}: #{problem.message.gsub(%r{//[^/@\s]*@}, "//")}"
    end
  end
  unwanted = []
  unwanted = matching if want["absent"]
  unwanted = specs.select { |other| own?(other) && (status[:newest] || other != spec) } if want["exclusive"] && !want["absent"]
  coming = Gem::Requirement.new(status[:newest] || requirement_of(want).as_list) if !want["absent"] && (status[:newest] || !spec)
  status[:unwanted] = unwanted.map { |other| "#{other.name} #{other.version}" }
  status[:refusal] = refuse_removal(unwanted, coming)
  status[:path] = (unwanted.first || (spec if spec && own?(spec) && !status[:newest]))&.loaded_from
  [status, unwanted, spec]
end

def reload
  $all_specs = nil
  Gem::Specification.reset
end

# A command ends its process, and leaves its gems loaded.
def apart(&work)
  Process.wait(fork(&work))
  exit 1 unless $?.success?
  reload
end

def build(directory, name)
  Dir.chdir(directory)
  spec = Gem::Specification.load("#{name}.gemspec") || abort("the source has no valid #{name}.gemspec")
  File.expand_path(Gem::Package.build(spec))
end

def run_install(*arguments)
  arguments += ["--no-user-install", "--minimal-deps", "--bindir", BIN]
  arguments << "--no-document" unless OPTIONS["documentation"]
  arguments << "--prerelease" if OPTIONS["prereleases"]
  arguments << "--ignore-dependencies" if OPTIONS["no_dependencies"]
  Gem::CommandManager.instance.run(["install", *arguments])
end

def install_file(want)
  file = File.directory?(want["from"]) ? build(want["from"], want["name"]) : want["from"]
  spec = Gem::Package.new(file).spec
  unless spec.name == want["name"] && requirement_of(want).satisfied_by?(spec.version)
    abort "the source has #{spec.name} #{spec.version}, not #{want["name"]} #{want["version"]}"
  end
  Dir.chdir("/")
  run_install(file)
end

def install(want)
  status, _, spec = examine(want)
  reached = []
  lacks(spec, reached) if spec
  (reached - [spec]).reject { |other| damage(other).empty? }.each { |other| apart { run_install(other.name, "--version", "= #{other.version}") } }
  return apart { install_file(want) } unless want["from"].empty?
  return if spec && !status[:newest] && status[:faults].empty?
  version = status[:newest] || spec&.version&.to_s || want["version"]
  apart { run_install(want["name"], *(version.empty? ? [] : ["--version", version])) }
end

def change(want)
  install(want) unless want["absent"]
  status, unwanted, = examine(want)
  abort status[:refusal] if status[:refusal]
  unwanted.each do |spec|
    apart { Gem::Uninstaller.new(spec.name, version: spec.version, bin_dir: BIN, executables: true, ignore: true, all: true).uninstall }
  end
end

configure_index
if REQUEST["action"] == "change"
  require "rubygems/command_manager"
  require "rubygems/package"
  require "rubygems/uninstaller"
  $stdout.sync = true # so that its lines are seen as they come
  def $stdout.write(*texts)
    super
  rescue Errno::EPIPE # trueup has been killed, and the install must still finish
    texts.sum { |text| text.to_s.bytesize }
  end
  File.umask(0o022)
  Gem.load_plugins
  REQUEST["wants"].each { |want| change(want) }
else
  statuses = REQUEST["wants"].map do |want|
    examine(want).first
  rescue ArgumentError => problem
    { error: problem.message }
  end
  watch = Gem.path.map { |dir| File.join(dir, "specifications") } + [BIN]
  puts "", JSON.generate(statuses: statuses, root: File.join(HOME, "gems"), watch: watch)
end
