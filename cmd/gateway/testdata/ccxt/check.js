// Usage: node check.js BASE_URL CHANNELS SECONDS TX_INFO
//
// Loads the markets, posts one signed order, and subscribes to CHANNELS books and trade streams at
// once, with ccxt's own rate limiter off. Prints what came of it as JSON.
import ccxt from 'ccxt';

const [base, channels, seconds, txInfo] = process.argv.slice(2);
if (new URL(base).hostname !== '127.0.0.1') {
  throw new Error('this check runs on loopback only');
}

const exchange = new ccxt.pro.lighter({ enableRateLimit: false });
const api = { root: base, public: base, private: base, ws: base.replace('http', 'ws') + '/stream' };
exchange.urls = { api, test: api }; // no other address is left
await exchange.loadHttpProxyAgent(); // ccxt needs it for a ws:// URL

const symbols = Object.keys(await exchange.loadMarkets());
const receipt = await exchange.publicPostSendTx({ tx_type: 14, tx_info: txInfo });

const live = new Set();
const result = { markets: symbols.length, sendCode: Number(receipt.code), errors: 0, seconds: 0 };
const start = performance.now();
await new Promise((resolve) => {
  const handle = exchange.handleMessage.bind(exchange);
  exchange.handleMessage = (client, message) => {
    handle(client, message);
    if (message.error) {
      result.errors++;
    } else if (message.type?.startsWith('subscribed/')) {
      live.add(message.channel);
      result.seconds = (performance.now() - start) / 1000;
    }
    if (live.size === Number(channels)) {
      resolve();
    }
  };
  for (const symbol of symbols.slice(0, channels / 2)) {
    for (const watch of [exchange.watchOrderBook(symbol), exchange.watchTrades(symbol)]) {
      watch.catch(() => {}); // a refusal is counted above
    }
  }
  setTimeout(resolve, seconds * 1000);
});
console.log(JSON.stringify({ ...result, live: live.size, books: Object.keys(exchange.orderbooks).length }));
process.exit(0);
