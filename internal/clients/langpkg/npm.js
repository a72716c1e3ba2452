// Inspects or changes npm's global packages, or those of a project. `request` is set by the caller; see script.go.
const fs = require('fs')
const path = require('path')
const { createHash } = require('crypto')
const { spawnSync } = require('child_process')
const { createRequire } = require('module')

const { place, options } = request
const project = place.directory
const declared = [...(request.declared || []), ...request.wants]
const leaving = new Set(declared.filter(want => want.absent).map(want => want.name))

// A version manager's npm may be a shim, and the real one is then beside node.
const cli = [fs.realpathSync(place.program), path.join(process.execPath, '../../lib/node_modules/npm/bin/npm-cli.js')]
  .find(file => file.endsWith('npm-cli.js') && fs.existsSync(file))
if (!cli) fail(`${place.program} is not npm's own program`)
const fromNpm = createRequire(cli)
const semver = fromNpm('semver')
const npmVersion = fromNpm('../package.json').version
if (semver.major(npmVersion) < 8) fail(`npm 8 or later is needed, and this is ${npmVersion}`)

let root, binDir, settings, environment

function fail (message) {
  fs.writeSync(2, message + '\n')
  process.exit(1)
}

function readJSON (file) {
  try {
    return JSON.parse(fs.readFileSync(file, 'utf8').replace(/^\uFEFF/, ''))
  } catch (problem) {
    if (problem instanceof SyntaxError || ['ENOENT', 'ENOTDIR'].includes(problem.code)) return null
    throw problem
  }
}

const manifestOf = dir => readJSON(path.join(dir, 'package.json'))
const isThere = file => fs.lstatSync(file, { throwIfNoEntry: false }) !== undefined
const discard = file => fs.rmSync(file, { recursive: true, force: true })
const entriesOf = dir => fs.existsSync(dir) ? fs.readdirSync(dir) : []
const marker = name => path.join(root, '.trueup-unfinished-' + encodeURIComponent(name))
const isTag = version => version !== '' && !semver.validRange(version)

function namesIn (dir) {
  return entriesOf(dir).filter(name => name[0] !== '.')
    .flatMap(name => name[0] === '@' ? namesIn(path.join(dir, name)).map(inner => `${name}/${inner}`) : [name])
}

// resolve finds a package as require does, but no further up than the packages that we manage.
function resolve (name, from) {
  for (let dir = from; dir.startsWith(path.dirname(root)) && dir !== '/'; dir = path.dirname(dir)) {
    if (fs.existsSync(path.join(dir, 'node_modules', name, 'package.json'))) return path.join(dir, 'node_modules', name)
  }
  return null
}

// reach adds to `seen` a package and all that it depends on, and returns what is missing.
function reach (dir, seen) {
  if (seen.has(dir)) return []
  seen.add(dir)
  const manifest = manifestOf(dir)
  if (!manifest) return [`${dir}/package.json is damaged`]
  if (fs.lstatSync(dir).isSymbolicLink()) return [] // what it needs is wherever it leads
  return Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies, ...manifest.peerDependencies }).flatMap(name => {
    const found = resolve(name, dir)
    if (found) return reach(found, seen)
    return manifest.dependencies?.[name] === undefined || manifest.optionalDependencies?.[name] !== undefined
      ? []
      : [`${name}, which ${manifest.name} needs, is missing`]
  })
}

function programsOf (manifest) {
  const programs = typeof manifest.bin === 'string' ? { [manifest.name]: manifest.bin } : manifest.bin || {}
  return Object.entries(programs).map(([name, file]) => [path.basename(name), path.join('/', file)])
}

let dependants
// dependantsOf lists who in a project uses the package at its top, and with which range.
function dependantsOf (name) {
  if (!dependants) {
    dependants = []
    const add = (dir, who, top) => {
      const manifest = manifestOf(dir) || {}
      const needs = { ...(top ? {} : manifest.devDependencies), ...manifest.peerDependencies, ...manifest.dependencies }
      for (const [needed, range] of Object.entries(needs)) dependants.push({ who, top, range, uses: resolve(needed, dir) })
      if (top && fs.lstatSync(dir).isSymbolicLink()) return
      for (const inner of namesIn(path.join(dir, 'node_modules'))) add(path.join(dir, 'node_modules', inner), inner, top || inner)
    }
    if (project) add(project, path.join(project, 'package.json'), '')
  }
  return dependants.filter(other => other.uses === path.join(root, name) && other.top !== name && !leaving.has(other.top))
}

// limitsOf leaves out the packages that are declared, and so may be about to change too.
function limitsOf (name) {
  return options.force
    ? []
    : dependantsOf(name).filter(other => semver.validRange(other.range) && !declared.some(want => want.name === other.top && want.version))
}

// choose asks the registry for the version that npm would take, of those that the rest of the project allows.
async function choose (want, limits) {
  const spec = fromNpm('npm-package-arg')(want.name)
  const all = await fromNpm('npm-registry-fetch').json(spec.escapedName, { ...settings, spec, cache: null })
  for (const version of Object.keys(all.versions || {})) {
    if (!isTag(want.version) && !limits.every(other => semver.satisfies(version, other.range))) delete all.versions[version]
  }
  return fromNpm('npm-pick-manifest')(all, want.version || '*', settings).version
}

async function inspectPackage (want) {
  const dir = path.join(root, want.name)
  const manifest = manifestOf(dir)
  if (!manifest) return { unwanted: want.absent && isThere(dir) ? [want.name] : [] }
  const installed = manifest.version || 'no version'
  const range = isTag(want.version) ? '' : want.version
  const status = {
    installed,
    matches: range === '' || semver.satisfies(installed, range),
    path: path.join(dir, 'package.json'),
    fingerprint: createHash('sha256').update(JSON.stringify(manifest)).digest('hex'),
    faults: []
  }
  if (want.absent) {
    const users = options.force ? [] : dependantsOf(want.name).map(other => other.who)
    if (status.matches) status.unwanted = [`${want.name} ${installed}`]
    if (users.length) status.refusal = `${want.name} is needed by ${users.join(', ')}; set force = true to remove it anyway`
    return status
  }
  if (isThere(marker(want.name))) status.faults.push(`${want.name} is half installed`)
  for (const [name, file] of settings.binLinks === false ? [] : programsOf(manifest)) {
    if (fs.existsSync(dir + file) && !fs.existsSync(path.join(binDir, name))) status.faults.push(path.join(binDir, name) + ' is missing')
  }
  status.faults.push(...reach(dir, new Set()))
  if (want.latest || isTag(want.version)) {
    try {
      const chosen = await choose(want, limitsOf(want.name))
      if (isTag(want.version) ? chosen !== installed : !semver.valid(installed) || semver.gt(chosen, installed)) status.newest = chosen
    } catch (problem) {
      if (status.matches) status.unreachable = `ask the registry for ${want.name}: ${problem.message}`
    }
  }
  const next = status.newest || (status.matches ? '' : range)
  const against = next && limitsOf(want.name).find(other => !semver.intersects(next, other.range))
  if (against) status.refusal = `${against.who} needs ${want.name} ${against.range}; set force = true to install ${next} anyway`
  return status
}

const projectNeeds = manifest => ({ ...(options.development ? manifest.devDependencies : {}), ...manifest.dependencies })

function inspectProject (want) {
  const manifest = manifestOf(project)
  if (!manifest) return { error: `${want.list} is not valid JSON` }
  const locked = (readJSON(path.join(project, 'npm-shrinkwrap.json')) || readJSON(path.join(project, 'package-lock.json')))?.packages || {}
  const faults = isThere(marker('.')) ? ['the last install was cut off'] : []
  const seen = new Set()
  for (const [name, range] of Object.entries(projectNeeds(manifest))) {
    const allows = version => !semver.validRange(range) || range === '*' || semver.satisfies(version, range)
    const lockedAt = locked['node_modules/' + name]?.version
    if (lockedAt && !allows(lockedAt)) return { error: `${want.list} needs ${name} ${range}, but its lock file has ${lockedAt}` }
    const found = manifestOf(path.join(root, name))
    if (!found && !manifest.optionalDependencies?.[name]) faults.push(`${name} is missing`)
    if (found && !allows(found.version)) faults.push(`${name} ${range} is at ${found.version}`)
    if (found) faults.push(...reach(path.join(root, name), seen))
  }
  for (const [dir, entry] of Object.entries(locked)) {
    const found = seen.has(path.join(project, dir)) && manifestOf(path.join(project, dir))
    if (found && entry.version && found.version !== entry.version) faults.push(`${found.name} is at ${found.version}, and locked at ${entry.version}`)
  }
  return { matches: true, faults }
}

const inspect = async want => want.list ? inspectProject(want) : inspectPackage(want)

function runNpm (dir, ...args) {
  const done = spawnSync(process.execPath, [cli, ...args], { cwd: dir, env: environment, stdio: ['ignore', 'pipe', 'pipe'], maxBuffer: 1 << 28 })
  if (done.status !== 0) {
    throw new Error(`${done.stdout}${done.stderr}${done.error || ''}`.replace(/^npm (ERR!|error) (Log files were not|A complete log)[^]*/m, ''))
  }
}

function move (from, to) {
  fs.mkdirSync(path.dirname(to), { recursive: true })
  fs.renameSync(from, to)
}

function unlinkPrograms (name) {
  for (const link of entriesOf(binDir).map(program => path.join(binDir, program))) {
    if (fs.lstatSync(link).isSymbolicLink() && path.resolve(binDir, fs.readlinkSync(link)).startsWith(path.join(root, name) + '/')) discard(link)
  }
}

// putInPlace moves a package into the project. Its programs come first, so a package that is there is complete.
function putInPlace (from, name) {
  for (const [program, file] of programsOf(manifestOf(from) || {})) {
    const link = path.join(binDir, program)
    if (fs.existsSync(link) || !fs.existsSync(from + file)) continue
    discard(link)
    fs.mkdirSync(binDir, { recursive: true })
    fs.symlinkSync(path.relative(binDir, path.join(root, name, file)), link)
  }
  move(from, path.join(root, name))
}

function takeOut (name, to) {
  if (isThere(path.join(root, name))) move(path.join(root, name), path.join(to, name))
  unlinkPrograms(name)
}

// npm would rewrite the project's package.json, and remove every package that it does not list. So the
// packages are installed beside it, each with its own dependencies, and then moved in.
function changeProject (specs, removed) {
  const scratch = path.join(root, '.trueup-new')
  discard(scratch)
  fs.mkdirSync(scratch, { recursive: true })
  try {
    if (specs.size) {
      fs.writeFileSync(path.join(scratch, 'package.json'), '{}')
      if (fs.existsSync(path.join(project, '.npmrc'))) fs.symlinkSync(path.join(project, '.npmrc'), path.join(scratch, '.npmrc'))
      const shallow = semver.major(npmVersion) < 9 ? '--global-style' : '--install-strategy=shallow'
      runNpm(scratch, 'install', '--prefix', scratch, shallow, '--install-links', '--no-workspaces', '--', ...specs.values())
    }
    for (const name of [...removed, ...specs.keys()]) takeOut(name, path.join(scratch, 'old'))
    const built = path.join(scratch, 'node_modules')
    for (const name of namesIn(built).filter(name => !isThere(path.join(root, name)))) putInPlace(path.join(built, name), name)
  } finally {
    discard(scratch)
  }
}

// markedAs leaves a mark for as long as the work is under way, since npm unpacks a package before it builds it.
function markedAs (names, work) {
  fs.mkdirSync(root, { recursive: true })
  const fresh = names.map(marker).filter(file => !isThere(file))
  fresh.forEach(file => fs.writeFileSync(file, ''))
  try {
    work()
  } catch (problem) {
    if (/^npm (ERR!|error) code/m.test(problem.message) && !project) fresh.forEach(discard) // it has undone its work
    throw problem
  }
  names.map(marker).forEach(discard)
}

function changeGlobal (specs, removed) {
  for (const dir of [...specs.keys(), ...removed].map(name => path.join(root, name))) {
    // npm fails for good on the copy that it has set aside in an install that was cut off.
    const setAside = entry => entry.slice(0, -9) === '.' + path.basename(dir) && /-\w{8}$/.test(entry)
    entriesOf(path.dirname(dir)).filter(setAside).forEach(entry => discard(path.join(path.dirname(dir), entry)))
  }
  if (removed.length) runNpm('/', 'uninstall', '--global', '--', ...removed)
  removed.map(marker).forEach(discard)
  if (specs.size) markedAs([...specs.keys()], () => runNpm('/', 'install', '--global', '--install-links', '--', ...specs.values()))
}

// installProject sets aside what package.json does not lead to, since npm would remove it.
function installProject () {
  const kept = path.join(root, '.trueup-kept')
  const manifest = manifestOf(project)
  const seen = new Set()
  for (const name of Object.keys({ ...projectNeeds(manifest), ...manifest.optionalDependencies })) {
    if (isThere(path.join(root, name))) reach(path.join(root, name), seen)
  }
  markedAs(['.'], () => {
    try {
      for (const name of namesIn(root).filter(name => !seen.has(path.join(root, name)))) {
        discard(path.join(kept, name))
        takeOut(name, kept)
      }
      discard(path.join(root, '.package-lock.json')) // npm would believe it, and not look at the packages
      runNpm(project, 'install', '--prefix', project, '--no-save', options.development ? '--include=dev' : '--omit=dev')
    } finally {
      for (const name of namesIn(kept).filter(name => !isThere(path.join(root, name)))) putInPlace(path.join(kept, name), name)
      discard(kept)
    }
  })
}

async function specOf (want, cache) {
  if (want.from) {
    const spec = want.from.startsWith('/') ? 'file:' + want.from : want.from
    const { name, version } = await fromNpm('pacote').manifest(spec, { ...settings, cache })
    if (name !== want.name) throw new Error(`the source has the package ${name}, not ${want.name}`)
    if (want.version && !semver.satisfies(version, want.version)) throw new Error(`the source has ${name} ${version}, not ${want.version}`)
    return `${want.name}@${spec}`
  }
  const status = await inspectPackage(want)
  const limits = limitsOf(want.name)
  const version = status.newest || (status.matches ? status.installed : limits.length ? await choose(want, limits) : want.version)
  return version ? `${want.name}@${version}` : want.name
}

async function change () {
  process.umask(0o022)
  const cache = fs.mkdtempSync(path.join(require('os').tmpdir(), '.trueup-'))
  process.on('exit', () => discard(cache))
  environment.npm_config_cache = cache
  if (request.wants[0].list) return installProject()
  const specs = new Map()
  for (const want of request.wants.filter(want => !want.absent)) specs.set(want.name, await specOf(want, cache))
  const removed = request.wants.filter(want => want.absent).map(want => want.name)
  return project ? changeProject(specs, removed) : changeGlobal(specs, removed)
}

// configure passes everything by the environment, where no other user can see it.
async function configure () {
  const set = (name, value) => { if (value) process.env['npm_config_' + name] = value }
  for (const name of ['audit', 'fund', 'update_notifier', 'progress']) set(name, 'false')
  set('logs_max', '0')
  set('prefix', place.prefix)
  set('cafile', options.ca_file)
  set('registry', options.index)
  for (const { name } of request.wants.filter(want => want.name.startsWith('@'))) set(name.split('/')[0] + ':registry', options.index)
  for (const login of options.logins || []) {
    const server = login.url.replace(/^\w+:/, '').replace(/\/?$/, '/')
    set(server + ':_authToken', login.token)
    set(server + ':_auth', !login.token && Buffer.from(`${login.username}:${login.password}`).toString('base64'))
  }
  process.env.PATH = path.dirname(process.execPath) + ':' + process.env.PATH
  process.env.GIT_TERMINAL_PROMPT = '0'
  environment = { ...process.env }

  process.argv = [process.execPath, cli, ...(project ? ['--prefix', project] : ['--global'])]
  const npm = new (fromNpm('../lib/npm.js'))()
  await npm.config.load()
  settings = npm.flatOptions
  root = project ? path.join(project, 'node_modules') : npm.globalDir
  binDir = project ? path.join(root, '.bin') : npm.globalBin
}

async function main () {
  await configure()
  if (request.action === 'change') return change()
  const statuses = await Promise.all(request.wants.map(inspect))
  const scopes = entriesOf(root).filter(name => name[0] === '@').map(name => path.join(root, name))
  console.log('\n' + JSON.stringify({ statuses, root, watch: [binDir, ...scopes, ...(project ? [path.join(project, 'package.json')] : [])] }))
}

main().catch(problem => fail(problem.message))
