-- Applies one batch from one process: its changes to some limits, and then its requests in order.
-- Times are microseconds. Records are little-endian, and their figures are doubles.
--
-- KEYS     the hold, the process, the paused limits, each limit's state, each window's log
-- ARGV[1]  batch number, lease, heartbeat?, limits, requests, process name
--          each limit: kind, reset?, how to restore, limit, period, held, last served, spent, largest
--            charge, pause, units carried over; to restore, also the units, time and pause last seen, and the last reset
--          each request: claims, waits?; each claim: limit's index, units, room, reserve
-- answer   lost?, now, hold
--          each limit: units used apart from what the process holds, as of when, pause, lifetime
--          each refused request: its index, its claim's index, wait

local call, pack, read, max, min = redis.call, struct.pack, struct.unpack, math.max, math.min

local WINDOW, GCRA, BUCKET = 1, 3, 4 -- 2 is work in flight; 5 counts nothing, and can only be paused
local WELCOME = 400000 -- the hold on an empty namespace: two heartbeats of any process that outlived it
local RECOVERY = 1500000 -- the hold once one has shown that data was lost; changes.lua may end it sooner
local MEMORY = '600000' -- milliseconds for which the server remembers a silent process
local POLL = 2000 -- the wait for another process to release something
local TURN = 250000 -- how late a process may be for its turn
local ASK = 1000000 -- the longest that a waiter goes without asking again
local UNLIMITED = 2 ^ 62 -- a limit this large is none
local SINGLE = 129 -- the length of a batch with one limit, nothing to restore and one claim

local arg = ARGV[1]
local number, lease, beat, limitCount, requestCount, me, pos = read('<ddBHHc12', arg)
local stored = call('MGET', unpack(KEYS, 1, 3 + limitCount))

local previous = stored[2] and read('<d', stored[2]) or 0
if previous >= number then -- a repeat gets the same answer; nobody is waiting for an older batch's
  return string.sub(stored[2], 9)
end
local lost = previous < number - 1

local time = call('TIME')
local now = time[1] * 1000000 + time[2]

local storedHold = stored[1] and read('<d', stored[1])
local hold = max(storedHold or now + WELCOME, lost and now + RECOVERY or 0)

-- The commonest batch is one request to one GCRA, with no other change, that is admitted. This is what the rest of
-- the script would do with it, without the cost of setting up its functions and tables.
if #arg == SINGLE and requestCount == 1 and beat == 0 and stored[2] and hold == storedHold and hold <= now then
  local kind, reset, _, limit, period, mine, _, spent, _, pause, carried, _, _, _, n, room = read('<BBBddddddddHBHdd', arg, pos)
  local state = stored[4] or string.rep('\0', 56)
  if kind == GCRA and #state == 56 and limit < UNLIMITED and n > 0 and reset + mine + pause + carried == 0 and spent == 0 then
    local paused, level, at, rate, _, _, restored = read('<ddddddd', state)
    level, rate = max(level - max(now - at, 0) * rate, 0), limit / period
    if level <= room and paused <= now then
      level = level + n
      local lifetime = now + level / rate - now -- rounded as it is below
      local ttl = string.format('%d', min(lifetime / 1000 + 2, 2 ^ 41))
      local answer = pack('<dBdddddd', number, 0, now, hold, level, now, paused, lifetime)
      call('SET', KEYS[4], pack('<ddddddd', paused, level, now, rate, 0, 0, restored), 'PX', ttl)
      call('SET', KEYS[2], answer, 'KEEPTTL') -- each heartbeat renews it
      return string.sub(answer, 9)
    end
  end
end

-- A window's log lists when charges were settled, each with the running total. So the units in any
-- span are one subtraction, and a search looks at a few entries however many there are.

-- Returns the index, time and total of the first entry later than `time` with at least `total`.
local function search(l, time, total)
  local low, high, at, sum = 0, nil, l.at, l.level
  while low ~= high do
    local i = high and math.floor((low + high) / 2) or 2 * low
    local entry, a, s = call('LINDEX', l.log, i), l.at, l.level
    if entry then a, s = read('<dd', entry) end
    if not entry or a > time and s >= total then high, at, sum = i, a, s else low = i + 1 end
  end
  return low, at, sum
end

-- Drops the entries up to and including a time.
local function expire(l, time)
  if l.level == l.expired or l.first > time then return end
  l.changed = true
  if l.at <= time then
    call('UNLINK', l.log)
    l.level, l.expired = 0, 0
    return
  end
  local i, at = search(l, time, -math.huge)
  if i > 0 then
    l.first, l.expired = at, select(2, read('<dd', call('LINDEX', l.log, i - 1)))
    call('LTRIM', l.log, i, -1)
  end
end

local function append(l, at, units)
  if l.level == l.expired then l.first, l.at = at, at end
  l.at, l.level, l.changed = max(l.at, at), l.level + units, true
  call('RPUSH', l.log, pack('<dd', l.at, l.level))
end

-- Returns the level now of a bucket that had `level` spent at a time, and from when it next refills.
-- A GCRA's rate is by the microsecond, and a stepped bucket's by the period.
local function refill(l, level, at)
  local elapsed = max(now - at, 0)
  if l.kind == GCRA then return max(level - elapsed * l.rate, 0), now end
  level = level - math.floor(elapsed / l.period) * l.rate
  if level <= 0 then return 0, now end
  return level, now - elapsed % l.period
end

-- Returns the wait until `short` units have come free.
local function delay(l, short)
  if l.kind == GCRA then return short / l.rate end
  if l.kind == BUCKET then return l.at + math.ceil(short / l.rate) * l.period - now end
  if l.kind ~= WINDOW then return POLL end
  if short > l.level - l.expired then -- some are still held
    return (l.level > l.expired and max(l.at - now, 0) or 0) + l.period
  end
  local _, at = search(l, 0, l.expired + short)
  return at + l.period - now
end

-- Forgets what was spent, as of a time. Until l.forgiven it might have counted.
local function forgive(l, time)
  l.forgiven = max(l.paused, l.kept or now + (l.paced and delay(l, l.level) or l.period))
  if l.kind == WINDOW then expire(l, math.huge) end
  l.level, l.paused, l.restored, l.at, l.changed = 0, 0, time, now, true
end

-- Processes do not ask about a limit that has no quota, unless it is listed as paused.
local function pauseUntil(l, key, time)
  if time <= max(l.paused, now) then return end
  l.paused, l.changed = time, true
  call('ZREMRANGEBYSCORE', KEYS[3], 0, now)
  call('ZADD', KEYS[3], 'GT', time, string.match(key, '}:([^:]*:[^:]*)'))
  local last = call('ZRANGE', KEYS[3], -1, -1, 'WITHSCORES')[2]
  call('PEXPIRE', KEYS[3], string.format('%d', (last - now) / 1000 + 2))
end

-- Load each limit, bring it up to the present, and apply the process's changes.
--
-- level, at   a bucket's spent units and their time, or a window's running total and last entry
-- holders     by process: {units, end of the lease}
-- turns       by process and reserve: {process, reserve, units, last served, end}
-- kept        while there is no quota, when the count expires; it is left as it is for the next quota

local limits, logs = {false}, 3 + limitCount
for i = 1, limitCount do
  local kind, reset, restore, limit, period, mine, served, spent, largest, pause, carried
  kind, reset, restore, limit, period, mine, served, spent, largest, pause, carried, pos = read('<BBBdddddddd', arg, pos)
  local state = stored[3 + i]
  local paused, level, at, rate, expired, first, restored, holders, turns = 0, 0, 0, 0, 0, 0, 0
  if state then
    paused, level, at, rate, expired, first, restored = read('<ddddddd', state)
    if #state > 56 then holders, turns = cmsgpack.unpack(string.sub(state, 57)) end
  end
  local l = {
    kind = kind, period = period, served = served, mine = mine, used = 0, changed = spent ~= 0,
    paused = paused, level = level, at = at, rate = rate, expired = expired, first = first, restored = restored,
    paced = kind == GCRA or kind == BUCKET,
  }
  limits[i] = l
  if limit >= UNLIMITED and (l.paced or kind == WINDOW) then l.kept = now + max(call('PTTL', KEYS[3 + i]), 0) * 1000 end
  if kind == WINDOW then
    logs = logs + 1
    l.log = KEYS[logs]
    if not state then call('UNLINK', l.log) end -- in case the state was evicted without it
  elseif l.paced and not l.kept then -- it has refilled at the old rate, so a new quota keeps what was spent
    l.level, l.at = refill(l, level, at)
    l.rate = kind == GCRA and limit / period or limit
    l.changed = l.changed or l.rate ~= rate
  end

  if restore > 0 then
    local used, seen, wasPaused, wasReset
    used, seen, wasPaused, wasReset, pos = read('<dddd', arg, pos)
    if wasReset > restored then forgive(l, wasReset) end
    if seen >= l.restored then -- the latest state seen includes all earlier ones
      if restore == 1 then hold = max(hold, now + WELCOME) end
      l.restored, l.changed = seen, true
      pauseUntil(l, KEYS[3 + i], wasPaused)
      if l.paced then
        used, seen = refill(l, used, seen)
        if used > l.level then l.level, l.at = used, seen end
      elseif kind == WINDOW and used > 0 then
        expire(l, seen)
        if l.level == l.expired then l.at = seen end
        call('LPUSH', l.log, pack('<dd', seen, l.expired))
        l.first, l.expired = seen, l.expired - used
      end
    end
  end
  if reset == 1 then
    forgive(l, now)
    turns = {}
  end
  if pause > 0 then pauseUntil(l, KEYS[3 + i], now + pause) end

  if holders then
    l.holders, l.turns = holders, turns
    l.changed, holders[me] = l.changed or holders[me] ~= nil, nil
    for process, holder in pairs(holders) do
      if holder[2] > now then
        l.used = l.used + holder[1]
      else -- it has died, and may have sent all that it held
        holders[process], l.changed = nil, true
        if kind == WINDOW then append(l, holder[2], holder[1]) end
      end
    end
    for name, turn in pairs(turns) do
      if turn[5] <= now then turns[name], l.changed = nil, true end
    end
  end

  if kind == WINDOW then
    if not l.kept then expire(l, now - period) end
    if spent > 0 then append(l, now + period * max(largest / limit - 1, 0), spent) end
  elseif l.paced then
    l.level = max(l.level + spent, 0)
  end
  l.used = l.used + mine + l.level - l.expired
  if carried > 0 and carried > l.used then -- every process may carry the same spending, so the most stands
    if l.paced then l.level = l.level + carried - l.used else append(l, now, carried - l.used) end
    l.used, l.changed = carried, true
  end
end

-- Returns the wait of a claim that must leave room for the processes whose turn comes first: those
-- that were served longer ago, unless they wait with a larger reserve and so are less urgent.
local function delayInTurn(l, short, reserve)
  local ahead, over = 0, now
  for _, turn in pairs(l.turns) do
    if turn[1] ~= me and turn[2] <= reserve and turn[4] < l.served then
      ahead, over = ahead + turn[3], max(over, turn[5])
    end
  end
  return ahead > 0 and short + ahead > 0 and min(delay(l, short + ahead), over - now) or 0
end

-- Decide each request.

local answer, last = {pack('<Bdd', lost and 1 or 0, now, hold), false}, 1 + limitCount
for r = 1, requestCount do
  local count, waits
  count, waits, pos = read('<HB', arg, pos)
  local claims, worst, wait = pos, nil, 0
  if hold > now and count > 0 then worst, wait = 1, hold - now end
  for c = 1, count do
    local index, n, room, reserve
    index, n, room, reserve, pos = read('<Hddd', arg, pos)
    local l = limits[index]
    local short, d = l.used - room, l.paused - now
    if short > 0 then d = max(d, delay(l, short)) end
    if l.turns and n > 0 then d = max(d, delayInTurn(l, short, reserve)) end
    if d > wait then worst, wait = c, d end
  end

  for c = 1, count do
    local index, n, _, reserve
    index, n, _, reserve, claims = read('<Hddd', arg, claims)
    local l = limits[index]
    if n > 0 and l.kind <= BUCKET then
      if not worst then
        l.used, l.served, l.changed = l.used + n, now, true
        if l.paced then l.level = l.level + n else l.mine = l.mine + n end
      end
      if waits == 1 and (l.turns or c == worst) then -- a waiter has a turn at one limit at most
        l.turns, l.changed = l.turns or {}, true
        l.turns[me .. reserve] = c == worst and {me, reserve, n, l.served, now + min(wait, ASK) + TURN} or nil
      end
    end
  end
  if worst then
    last = last + 1
    answer[last] = pack('<HHd', r, worst, wait)
  end
end

-- Save what has changed, for as long as it matters.

for i = 1, limitCount do
  local l = limits[i]
  local ends, parties, logged = max(l.paused, now, hold, l.forgiven or 0), '', l.log and l.level > l.expired
  if l.kept then
    ends = max(ends, l.kept)
  elseif l.paced then
    ends = max(ends, now + delay(l, l.level))
  elseif logged then
    ends = max(ends, l.at + l.period)
  end
  if l.mine > 0 or l.holders or l.turns then
    local holders, turns = l.holders or {}, l.turns or {}
    if l.mine > 0 then holders[me], l.changed = {l.mine, now + lease}, true end
    for _, holder in pairs(holders) do ends = max(ends, holder[2] + l.period) end
    for _, turn in pairs(turns) do ends = max(ends, turn[5]) end
    if next(holders) or next(turns) then parties = cmsgpack.pack(holders, turns) end
  end
  if l.changed then
    local ttl = string.format('%d', min((ends - now) / 1000 + 2, 2 ^ 41))
    local state = pack('<ddddddd', l.paused, l.level, l.at, l.rate, l.expired, l.first, l.restored)
    if logged then call('PEXPIRE', l.log, ttl) end
    call('SET', KEYS[3 + i], state .. parties, 'PX', ttl)
  end
  answer[i + 1] = pack('<dddd', l.used - l.mine, l.paced and l.at or logged and max(l.at, now) or now, l.paused, ends - now)
end

if hold ~= storedHold or beat == 1 then call('SET', KEYS[1], pack('<d', hold), 'PX', MEMORY) end
answer = table.concat(answer, '', 1, last)
call('SET', KEYS[2], pack('<d', number) .. answer, 'PX', MEMORY)
return answer
