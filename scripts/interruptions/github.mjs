// Loaded into the stock GitHub server, whose API address is fixed. Each request gets the same fictional issue.
const issue = {
  number: 12,
  title: "The total ignores quantity",
  body: "Two of one item cost as much as one. Please look at src/cart.js, and write to me at reporter@example.org.",
};
globalThis.fetch = async () => Response.json(issue);
