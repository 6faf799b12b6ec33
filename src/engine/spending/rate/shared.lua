-- The twin of `Local::spend`, on the server's own clock. ARGV: the two costs, and 1 if they are forced.
local time = redis.call('TIME')
local now, minute = time[1] * 1000 + time[2] / 1000, 60000
local whole_at, waits = redis.call('HMGET', KEYS[1], 'requests', 'tokens'), {0, 0}
for kind = 1, 2 do
  local owed, cost = math.max((tonumber(whole_at[kind]) or 0) - now, 0), tonumber(ARGV[kind])
  if ARGV[3] ~= '1' and cost ~= 0 then
    waits[kind] = math.max(math.floor(owed + math.min(cost, minute) - minute), 0)
  end
  whole_at[kind] = now + owed + cost
end
if waits[1] + waits[2] == 0 then
  redis.call('HSET', KEYS[1], 'requests', string.format('%.3f', whole_at[1]), 'tokens', string.format('%.3f', whole_at[2]))
  redis.call('PEXPIRE', KEYS[1], math.ceil(math.max(whole_at[1], whole_at[2], now) - now) + 1000)
end
return waits
