export default { root: import.meta.dirname, test: { include: ["*.test.ts"] } }
